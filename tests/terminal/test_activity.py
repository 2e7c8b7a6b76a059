"""The fold of live state that the terminal, the web UI and ACP draw."""

from lowtide.agent.activity import Activity
from lowtide.core.events import Call, Reply, Result, TurnEnd, User
from lowtide.core.live import Compacting, Delta, Retrying, SubagentEvent, ToolOutput, ToolStarted

READ = Call("call_0", "read", "{}")


def phases(activity, *events):
    seen = []
    for event in events:
        activity.apply(event)
        seen.append(activity.phase)
    return " ".join(seen)


def test_a_retry_voids_what_was_streamed():
    activity = Activity()
    events = User("go", 1), Delta("reasoning", "Hm"), Delta("text", "Hal"), Retrying("Cut", 1)
    assert phases(activity, *events) == "waiting thinking writing retrying"
    assert phases(activity, Delta("text", "Whole")) == "writing"
    assert (activity.text, activity.reasoning, activity.retry) == (["Whole"], [], None)


def test_calls_that_share_an_id_are_told_apart_and_none_outlives_its_turn():
    activity, numbers = Activity(), []
    for _ in range(2):
        step = Reply(calls=[READ]), ToolStarted(READ), Result("call_0", "read", "", 0)
        assert phases(activity, *step) == "waiting running waiting"
        numbers.append(activity.finished.number)
    assert numbers == [1, 2]
    phases(activity, Reply(calls=[READ]), ToolStarted(READ), TurnEnd("interrupted"))
    assert not activity.calls and activity.turn_started is None


def test_a_summary_in_the_background_does_not_hide_the_work():
    activity = Activity()
    events = Compacting(10), Delta("text", "On"), Compacting(20), Reply("On")
    assert phases(activity, *events) == "compacting writing writing compacting"
    assert activity.summary == 20
    assert phases(activity, Compacting(done=True)) == "waiting"


def test_output_and_a_subagents_steps_belong_to_their_call():
    activity, task = Activity(), Call("call_0", "subagent", "{}")
    inner = Reply(calls=[READ]), ToolStarted(READ), ToolOutput("call_0", "x" * 9_000 + "end")
    phases(activity, Reply(calls=[task]), ToolStarted(task))
    phases(activity, *(SubagentEvent("call_0", "child", event) for event in inner))
    (running,) = activity.running
    (reading,) = running.subagent.running
    assert (running.output, reading.call, running.subagent.steps) == ("", READ, 1)
    assert reading.output.endswith("end") and len(reading.output) < 9_000
