import asyncio
import threading

import msgspec
import pytest
from scripted import Hold, Say, Stall, call

from lowtide.core.events import Attempt, Reply, Result
from lowtide.core.live import SubagentEvent, ToolStarted
from lowtide.plugins import Denial
from lowtide.store import log

PRICED = {"prices": {"input": 1, "output": 2}}


def delegate(bench, *steps, task="Look around."):
    asked = Say("A thought of the parent.", [call("subagent", prompt=task)])
    bench.say("Find out.", asked, *steps, "Done.")
    return next(event for event in reversed(bench.events) if isinstance(event, Result))


def booked(bench):
    return [e for e in bench.events if isinstance(e, Attempt) and e.purpose == "subagent"]


def test_only_the_report_and_the_cost_reach_the_parent(bench):
    bench.open(model=PRICED).put("a.txt", "a long detail")
    bench.say("/pin Never push.")
    result = delegate(bench, Say(calls=[call("read", file_path="a.txt")]), "It is fine.")
    _, _, child, parent = bench.server.steps
    assert result.text == "It is fine." and "a long detail" not in parent.text
    assert "thought of the parent" not in child.text and "Never push." in child.text
    own_log = log.read(bench.agent.sessions.log_of(booked(bench)[0].session))
    costs = [event.cost for event in own_log if isinstance(event, Reply)]
    assert [attempt.cost for attempt in booked(bench)] == costs and len(costs) == 2
    own = sum(event.cost for event in bench.events if isinstance(event, Reply))
    assert bench.agent.session.view.totals.cost == pytest.approx(own + sum(costs))
    assert bench.agent.sessions.latest() == bench.agent.session.id


def test_a_subagent_cannot_widen_its_permissions_or_nest(bench):
    bench.open(permission_mode="read-only")
    calls = [call("write", file_path="a", content=""), call("subagent", prompt="Go deeper.")]
    delegate(bench, Say(calls=calls), "Refused.", task="/permissions full-access")
    assert bench.agent.host.permissions.mode == "read-only"
    assert not (bench.workspace / "a").exists()
    assert "no tool 'subagent'" in bench.server.steps[2].text


def test_a_subagent_stops_at_its_budget_with_what_it_has(bench):
    bench.open({"id": "tool-subagent", "config": {"maxSteps": 1}})
    result = delegate(bench, Say("So far, nothing.", [call("glob", pattern="*")]))
    assert result.text == "So far, nothing.\n[the subagent did not finish: it used all its steps]"


def test_an_interrupted_subagent_is_still_paid_for(bench):
    bench.open(model=PRICED)
    steps = [Say(calls=[call("subagent", prompt="Go.")]), Say(calls=[call("glob", pattern="*")])]
    bench.server.script(*steps, stall := Stall())

    async def interrupt():
        turn = asyncio.create_task(bench.agent.submit("Go."))
        assert await asyncio.to_thread(stall.reached.wait, 10)
        await bench.agent.interrupt()
        return await turn

    assert bench.run(interrupt()).status == "interrupted" and stall.closed.wait(5)
    (attempt,) = booked(bench)
    assert attempt.cost > 0
    bench.agent.sessions.open(attempt.session).close()  # its lock was let go


def test_a_subagent_gets_the_users_own_words_in_order_even_after_a_fold(bench):
    bench.say("Never run the migration. Unless I say MIGRATE.", "Fine.")
    bench.compact()
    bench.say("From now on, indent with tabs.", "Fine.")
    delegate(bench, "Nothing.")
    told = bench.server.steps[-2].text
    assert told.index("Unless I say MIGRATE.") < told.index("with tabs") < told.index("Your task:")


def test_a_subagents_steps_and_edits_are_shown_and_its_report_names_the_files(bench):
    result = delegate(
        bench, Say(calls=[call("write", file_path="a.txt", content="one\n")]), "Made."
    )
    shown = [event for event in bench.events if isinstance(event, SubagentEvent)]
    assert {event.call for event in shown} == {result.call}
    inner = [event.event for event in shown if isinstance(event.event, ToolStarted | Result)]
    assert inner[0].call.name == "write" and inner[1].hunks == result.hunks != []
    assert result.text == "Made.\n[the subagent edited: a.txt]"
    assert b'"event":{"type":"tool/start"' in msgspec.json.encode(shown)


def test_read_only_subagents_run_together_and_change_nothing(bench, sandbox):
    together = threading.Barrier(2)

    def answer(seen):
        if "You are a subagent" not in seen.text or seen.messages[-1].role == "tool":
            return "Done."
        together.wait(20)
        return Say(
            calls=[call("write", file_path="a", content=""), call("bash", command="touch b")]
        )

    bench.open(permission_mode="full-access").server.fallback = answer
    bench.say("Go.", Say(calls=[call("subagent", prompt=name, read_only=True) for name in "ab"]))
    assert [event.text for event in bench.events if isinstance(event, Result)] == ["Done."] * 2
    assert len({attempt.call for attempt in booked(bench)}) == 2
    assert not list(bench.workspace.iterdir()) and bench.agent.permissions.mode == "full-access"


def test_a_message_typed_while_a_subagent_works_reaches_both_agents(bench):
    hold = Hold(Say(calls=[call("glob", pattern="*")]))
    bench.open().server.script(Say(calls=[call("subagent", prompt="Go.")]), hold, "Stopped.")

    async def steer():
        turn = asyncio.create_task(bench.agent.submit("Go."))
        assert await asyncio.to_thread(hold.reached.wait, 30)
        typed = asyncio.create_task(bench.agent.submit("Do not commit yet."))
        await asyncio.sleep(0)
        hold.release()
        await asyncio.gather(turn, typed)

    bench.run(steer())
    assert [seen.text.count("Do not commit yet.") for seen in bench.server.steps] == [0, 0, 1, 1]


def test_a_reason_given_to_a_subagent_reaches_both_agents_once(bench):
    bench.open(permission_mode="read-only", answer=Denial("Leave that file."))
    delegate(bench, Say(calls=[call("write", file_path="a", content="")]), "I left it.")
    assert [seen.text.count("Leave that file.") for seen in bench.server.steps] == [0, 0, 1, 1]


def test_a_subagent_with_no_prices_cannot_slip_past_the_limit_on_cost(bench):
    models = [bench.server.model(**PRICED), bench.server.model(id="free", prices=None)]
    row = {"id": "tool-subagent", "config": {"model": "free"}}
    bench.open(row, patches=[{"models": models}], max_cost=1)
    assert "needs prices" in delegate(bench).text
