import csv
import io
import json
import time

import msgspec
import pytest
from scripted import Say, call

from lowtide.config.settings import Settings
from lowtide.core.errors import UsageError
from lowtide.core.events import Attempt
from lowtide.core.layout import cells
from lowtide.insight import spend_views
from lowtide.insight.page import spend_page
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.savings import savings_of
from lowtide.insight.spend import spend_since, start_of

DAY = 86_400
PROSE = "the quick brown fox jumps over the lazy dog\n" * 150


@pytest.fixture
def saved(jsonl):
    return lambda story, name: jsonl(msgspec.to_builtins(story.events), name)


def test_period_is_a_span_or_a_date():
    assert [start_of(text, 30 * DAY) for text in ("30d", "12h", "2w")] == [0, 29.5 * DAY, 16 * DAY]
    assert time.localtime(start_of("2026-05-01", 0))[:4] == (2026, 5, 1, 0)
    for wrong in ("", "30", "-1d", "a month", "9" * 5_000 + "d", "0001-01-01"):
        with pytest.raises(UsageError, match="Write 30d"):
            start_of(wrong, 0)


def test_only_requests_in_the_period_count_and_each_group_adds_up(story, saved):
    story.steps(3, 20_000)
    before, since = story.report.totals.cost, story.now + DAY
    story.now += 2 * DAY
    story.step(hit=0)
    story.now += DAY
    story.add(Attempt("summary", "m", cost=0.01, error="given up"))
    story.switch("other")
    story.step()
    spend = spend_since(since, [saved(story, "a.jsonl")])
    assert spend.totals.cost == pytest.approx(story.report.totals.cost - before)
    assert spend.totals.expiry_cost == story.report.misses["idle"].cost
    assert (len(spend.days), {model.name for model in spend.models}) == (2, {"m", "other"})
    for sums in (spend.days, spend.projects, spend.models, spend.harnesses, spend.sessions):
        assert sum(each.cost for each in sums) == pytest.approx(spend.totals.cost)


def test_fork_does_not_pay_again_for_what_it_copied(story, saved):
    story.steps(3)
    parent = saved(story, "a.jsonl")
    story.steps(2)
    spend = spend_since(0, [parent, saved(story, "b.jsonl")])
    assert [each.requests for each in spend.sessions] == [3, 2]


def test_request_that_the_gateway_and_its_client_both_logged_counts_once(story, saved):
    story.steps(3)
    story.journal.view.header.harness = "gateway/codex"
    relayed = saved(story, "a.jsonl")
    story.step()
    story.journal.view.header.harness = "codex"
    for event in story.events:
        event.time += 0.25
    spend = spend_since(0, [relayed, saved(story, "b.jsonl")])
    assert {each.name: each.requests for each in spend.harnesses} == {
        "gateway/codex": 3,
        "codex": 1,
    }


def test_saving_is_estimated_only_for_sessions_that_ran_without_lowtide(story, saved, tmp_path):
    settings = Settings(home=tmp_path, environment={})
    story.steps(220, 1_500, text=PROSE)
    assert spend_since(0, [saved(story, "a.jsonl")], settings).would_save is None
    story.journal.view.header.harness = "gateway/pi"
    spend = spend_since(0, [path := saved(story, "b.jsonl")], settings)
    assert 0 < spend.would_save < spend.totals.cost == pytest.approx(spend.replayed_cost)
    savings = savings_of(path, settings)
    assert (savings.saved, savings.estimated) == (pytest.approx(spend.would_save), True)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_names_stay_text_in_every_view(story, saved, jsonl, language):
    story.journal.view.header.cwd = "=<img src=x>\x1b[2J" + "/很长的目录" * 30
    story.step()
    spend = spend_since(0, [saved(story, "a.jsonl"), jsonl([{"junk": 1}], "junk.jsonl")])
    text = spend_views.spend_text(spend, Phrasebook(language), 80)
    assert max(map(cells, text.split("\n"))) <= 80 and "\x1b" not in text
    assert "junk.jsonl" in "".join(text.split())
    assert "<img" not in spend_page(spend, Phrasebook(language))
    spend_views.write_csv(spend, file := io.StringIO())
    [project] = (
        r for r in csv.DictReader(io.StringIO(file.getvalue())) if r["group"] == "projects"
    )
    assert project["name"].startswith("'=")


@pytest.mark.anyio
async def test_command_adds_up_real_sessions_with_a_subagent_counted_once(lowtide, server, jsonl):
    lowtide.configure({"tool-subagent": {}}, prices={"input": 1, "output": 4})
    server.script(Say(calls=[call("subagent", prompt="Look")]), "Found.", "Done.")
    async with lowtide.agent() as agent:
        await agent.submit("Delegate")
        ours = agent.session.view.totals.cost
    usage = {"prompt_tokens": 1_000, "completion_tokens": 0}
    reply = {"role": "assistant", "model": "deepseek-flash", "usage": usage}
    jsonl([reply | {"t": time.time() - age} for age in (40 * DAY, DAY)], "moved/projects/p/a.jsonl")
    names = ("DSH_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR")
    moved = dict.fromkeys(names, str(lowtide.folder / "moved"))
    spend = json.loads(lowtide("stats", "--since", "30d", "--json", env=moved).stdout)
    found = {each["name"]: (each["requests"], each["cost"]) for each in spend["harnesses"]}
    assert found == {"lowtide": (3, pytest.approx(ours)), "messages": (1, 0.0003)}
