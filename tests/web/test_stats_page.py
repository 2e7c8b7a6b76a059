"""The stats tab and the page of spend, in Chromium."""

import json
import re
import time

import pytest
from playwright.sync_api import expect
from scripted import Fail, Say, call
from work import reads

from lowtide.core.events import Reply, User

PRICES = {"input": 1, "cacheRead": 0.1, "output": 4}
SPIKE = 1_234


@pytest.fixture(autouse=True)
def only_scratch_folders(monkeypatch):
    for name in ("DSH_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR"):
        monkeypatch.delenv(name, raising=False)


def long_log(lowtide, steps):
    """Another harness's session of today. At `SPIKE` the context peaks and the call is slow."""
    now, lines = time.time() - 10_000, [{"role": "user", "content": "Walk the shore"}]
    for number in range(1, steps + 1):
        prompt = 90_000 if number == SPIKE else 5_000
        usage = {"prompt_tokens": prompt, "completion_tokens": 9, "prompt_cache_hit_tokens": 4_900}
        command = json.dumps({"command": f"pytest tests/test_number_{number}.py --verbose"})
        calls = [{"id": f"c{number}", "function": {"name": "bash", "arguments": command}}]
        reply = {
            "role": "assistant",
            "model": "deepseek-flash",
            "usage": usage,
            "t": (now := now + 1),
        }
        now += 4_920 if number == SPIKE else 1
        result = {"role": "tool", "tool_call_id": f"c{number}", "content": f"Result {number}."}
        lines += [reply | {"tool_calls": calls}, result | {"t": now}]
    (path := lowtide.user_home / ".claude/projects/shore/long.jsonl").parent.mkdir(parents=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def open_stats(tab, url, of):
    tab.page.goto(url)
    tab.page.goto(f"{tab.page.evaluate('document.baseURI')}stats?of={of}")


def shows_step(tab, number):
    expect(tab("#seen-title")).to_have_text(tab.say("seen", n=number))
    expect(tab.page).to_have_url(re.compile(rf"step={number}\b"))


@pytest.mark.usefixtures("thorough")
def test_any_step_of_a_long_session_is_a_click_away_and_has_an_address(lowtide, serve, tab):
    page, numbers = tab.page, tab("#steps th button")
    page.set_viewport_size({"width": 1280, "height": 800})
    open_stats(tab, serve(), long_log(lowtide, 2_041).parent)
    expect(numbers.last).to_have_text("2041")
    assert tab("#step-2041 .lt-prose").evaluate("cell => cell.scrollWidth <= cell.clientWidth")

    chart = tab(".lt-tall .lt-chart")
    box = chart.bounding_box()
    chart.click(position={"x": box["width"] * (SPIKE - 0.5) / 2_041, "y": box["height"] / 2})
    shows_step(tab, SPIKE)
    tab.button("next-step").click()
    shows_step(tab, SPIKE + 1)
    page.keyboard.press("ArrowLeft")
    shows_step(tab, SPIKE)
    page.keyboard.press("Escape")

    for link in (tab(".lt-finding a", has_text="1h22m"), tab(".lt-shares a", has_text="1h22m")):
        link.click()
        expect(tab("#seen")).to_be_visible()
        expect(tab("#seen .item[open] pre")).to_have_text(f"Result {SPIKE}.")
        page.keyboard.press("Escape")

    tab("#steps thead").get_by_role("link", name=tab.say("col-cost")).click()
    expect(numbers.first).to_have_text(str(SPIKE))
    page.go_back()
    tab.button("first-page").click()
    expect(numbers.first).to_have_text("1")
    numbers.first.click()
    shows_step(tab, 1)
    page.reload()
    shows_step(tab, 1)
    expect(tab.button("previous-step")).to_be_disabled()
    expect(numbers.first).to_have_text("1")
    page.keyboard.press("Escape")
    page.get_by_label(tab.say("go-to")).fill("700")
    page.keyboard.press("Enter")
    shows_step(tab, 700)
    expect(tab("#step-700")).to_be_attached()


@pytest.mark.usefixtures("thorough")
def test_figures_follow_another_process_and_lose_no_click(lowtide, serve, tab):
    session, page = lowtide.sessions.create(), tab.page
    session.append(User("Look at the chart", 5))
    session.append(Reply("First", tokens=5))
    open_stats(tab, serve(), session.id)
    page.get_by_label(tab.say("show-events")).uncheck()
    tab("#step-1 .lt-prose").hover()
    page.mouse.down()
    with page.expect_response("**/stats/figures*") as refresh:
        session.append(Reply("Second", tokens=5))
    refresh.value.finished()
    page.evaluate("new Promise((done) => setTimeout(() => requestAnimationFrame(done), 50))")
    page.mouse.up()
    shows_step(tab, 1)
    expect(tab("#steps th button")).to_have_count(2)
    expect(tab(".lt-tall .lt-column")).to_have_count(2)
    expect(page.get_by_label(tab.say("show-events"))).not_to_be_checked()


@pytest.mark.usefixtures("thorough")
def test_only_reasoning_that_was_sent_is_shown(lowtide, server, serve, tab):
    models = [
        server.model("anthropic", "claude"),
        server.model("openai-responses", "gpt"),
        server.model(id="chat"),
    ]
    lowtide.configure(models=models)
    thoughts = [f"Thought {letter}." for letter in "ABCDEFG"]
    steps = [Say(calls=[call("glob", pattern=f"*.{t[-2]}")], reasoning=t) for t in thoughts]
    server.script(*reads(lowtide, 6, 2_000), *steps[:2], "One.", steps[2], "Two.")
    server.script(*steps[3:5], "Three.", *steps[5:], "Four.")
    lowtide.run("Look")
    lowtide.run("/compact", "--continue")
    for model in models:
        lowtide.run("Go on", "--continue", "--model", model["id"])
    open_stats(tab, serve(), f"{lowtide.log}&step=9")
    withheld = 0
    for number, request in list(enumerate(server.steps, 1))[8:]:
        shows_step(tab, number)
        sent, shown = json.dumps(request.body), " ".join(tab("#seen .item pre").all_text_contents())
        assert [t for t in thoughts if t in shown] == [t for t in thoughts if t in sent], number
        assert tab("#seen .item pre").last.text_content() in request.messages[-1].text
        withheld += tab("#seen .badge", has_text=tab.say("withheld")).count()
        tab.page.keyboard.press("ArrowRight")
    assert withheld


@pytest.mark.usefixtures("thorough")
def test_waiting_and_a_subagent_show_and_what_if_replays_what_it_shows(lowtide, server, serve, tab):
    def configure(inline):
        rows = {"tool-subagent": {}, "spill-policy": {"maxInlineTokens": inline}}
        lowtide.configure(rows, prices=PRICES, maxRetries=1)

    def replayed(label):
        with tab.page.expect_response("**/stats/replay*"):
            tab.button("replay-run").click()
        expect(tab.button("replay-run")).to_be_enabled()
        return tab("#what-if tr", has_text=tab.say(label)).locator("td").all_text_contents()

    configure(5_000)
    dear = Say("Found.", usage={"output": 250_000})
    server.script(Fail(429, "Slow down", {"retry-after-ms": "1100"}), *reads(lowtide, 1))
    server.script(Say(calls=[call("subagent", prompt="Survey the code")]), dear, "Done.")
    lowtide.run("Look")
    url = serve()
    open_stats(tab, url, lowtide.log)
    money, spent = tab(".lt-shares section").all()
    expect(money.locator("tbody tr").first).to_contain_text("Survey the code")
    expect(spent).to_contain_text(tab.say("time-retries"))
    expect(tab("#step-2")).to_contain_text(tab.say("of-subagents", cost=1.0))
    assert set(replayed("replay-cost")) <= {"$1.00", "$1.01"}

    configure(300)
    *_, defaults, mine = replayed("replay-peak")
    assert mine == defaults
    tab.page.reload()
    expect(tab.page.get_by_label("maxInlineTokens")).to_have_value("300")
    assert replayed("replay-peak")[-1] != defaults
    tab.page.get_by_label("maxInlineTokens").fill("400")
    tab.button("save-to", file="config.yml").click()
    expect(tab(".saved")).to_be_visible()
    assert re.search(r"maxInlineTokens\W+400", (lowtide.home / "config.yml").read_text())


def test_spend_adds_up_a_period_and_leads_to_its_sessions(lowtide, serve, tab):
    long_log(lowtide, 20)
    page = tab.page
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(serve())
    page.get_by_role("link", name=tab.say("spend"), exact=True).click()
    expect(tab(".lt-tiles")).to_contain_text(tab.say("would-save"))
    expect(tab(".lt-tiles")).to_contain_text(tab.say("requests", n=20))
    expect(tab("#by-models")).to_contain_text("deepseek-flash")
    assert tab("#stats").evaluate("box => box.scrollWidth <= box.clientWidth")
    for period, said in (("1h", tab.say("no-spend")), ("soon", "30d"), ("7d", "Walk the shore")):
        page.get_by_label(tab.say("since")).fill(period)
        page.keyboard.press("Enter")
        page.wait_for_url(f"**/spend?since={period}")
        expect(tab("#reading, #spend").filter(has_text=said)).to_be_visible()
    tab("#by-sessions a").click()
    expect(tab("#steps th button")).to_have_count(20)
