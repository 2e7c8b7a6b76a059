import csv
import io
import re

import pytest
from playwright.sync_api import sync_playwright

from lowtide.core.layout import cells
from lowtide.insight import charts
from lowtide.insight.export import write_csv
from lowtide.insight.page import page
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.series import ceiling
from lowtide.insight.terminal import report_text, stats_text

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def eventful(story):
    story.step(None)
    story.user("请把解析器里的错误全部修好，然后运行测试" * 5 + "\x1b[2J")
    story.step(20_000, MARKUP, command=f"{MARKUP} 构建日志 \x1b]0;title\x07")
    story.steps(20, 2_000)
    story.compact()
    story.steps(3)
    return story


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("width", [40, 80, 120])
def test_terminal_view_fits_its_width_and_holds_no_escape(eventful, language, width):
    text = report_text(eventful.report, Phrasebook(language), width, events=True, every=True)
    assert max(map(cells, text.split("\n"))) <= width
    assert "\x1b" not in text
    assert Phrasebook(language)("event-compaction") in text


def test_event_rows_are_shown_only_when_asked_for(eventful):
    assert "freed" in report_text(eventful.report, Phrasebook(), events=True)
    assert "freed" not in report_text(eventful.report, Phrasebook())
    assert "story" in stats_text(eventful.events)


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "＝1", "a;=1"])
def test_csv_cell_cannot_become_a_formula(story, name):
    story.switch(name)
    story.user("many words " * 3_000)
    story.step(5_000, name)
    story.compact()
    story.step()
    write_csv(story.report, file := io.StringIO(), events=True)
    first, event, last = csv.DictReader(io.StringIO(file.getvalue()))
    for cell in (first["model"], first["detail"]):
        assert not re.search(r"(^|;)\s*[-=+@＝]", cell)
    assert (event["kind"], first["growth"], int(last["growth"]) < 0) == ("compaction", "", True)


def test_charts_stay_light_and_a_spike_leads_to_its_own_step(story):
    story.steps(2_507, 100)
    story.step(hit=0, model=900)
    story.compact()
    story.steps(2_492, 10)
    report = story.report
    for chart in (charts.context, charts.cache, charts.cost, charts.time):
        svg = chart(report, Phrasebook())
        assert f'data-seq="{report.steps[2_507].seq}"' in svg
        assert len(svg) < 70_000
        assert "style" not in svg


def test_the_cost_chart_ends_at_the_total(story):
    story.steps(3, 100)
    report = story.report
    report.totals.cost += 7  # as after a summary that no step has followed
    assert f"${report.totals.cost:.2f}" in charts.cost(report, Phrasebook())


@pytest.mark.parametrize("before", [100, 101, 333])
def test_a_folds_mark_stands_where_the_curve_drops(story, before):
    story.steps(before, 100)
    story.compact()
    story.steps(500 - before, 10)
    svg = charts.context(story.report, Phrasebook())
    tops = [float(y) for y in re.findall(r"V([\d.]+)h1", re.search(r'd="M0[^"]+', svg)[0])]
    drop = max(range(1, len(tops)), key=lambda column: tops[column] - tops[column - 1])
    assert f'cx="{round(100 * drop / len(tops), 2)}%"' in svg


def test_page_stands_alone_shows_text_as_text_and_toggles_events(eventful, tmp_path, chromium):
    (path := tmp_path / "stats.html").write_text(page(eventful.report, Phrasebook("zh")), "utf-8")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        tab.set_viewport_size({"width": 400, "height": 800})
        tab.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert tab.locator("img, script, [style]").count() == 0
        assert MARKUP in tab.locator(".lt-finding").inner_text()
        assert tab.evaluate("document.documentElement.scrollWidth") == 400
        assert tab.locator(".lt-event").is_visible()
        tab.get_by_label("显示事件").uncheck()
        assert not tab.locator(".lt-event").is_visible()


@pytest.mark.parametrize("value", [1e-320, 1e308, float("inf")])
def test_chart_has_a_scale_for_any_figure(value):
    assert 0 < ceiling(value) < float("inf")
