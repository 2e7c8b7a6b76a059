"""A session's life: queueing, interruption, crashes and resuming."""

import asyncio
import signal

import pytest
from scripted import SUMMARY, Hold, Say, Stall, ToolCall, call
from work import breaks, heard, reached, reads, work

from lowtide.core.errors import Busy, UsageError
from lowtide.core.events import Checkpoint, Queued, Reply, Result, TurnEnd, User
from lowtide.core.live import Delta, ToolStarted
from lowtide.plugins import Tool

pytestmark = pytest.mark.anyio


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


async def test_compact_is_refused_during_a_turn_and_during_a_compaction(lowtide, server):
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        server.script(step := Hold())
        server.summary = summary = Hold(SUMMARY)
        for held, text in ((step, "Think."), (summary, "/compact")):
            running = asyncio.create_task(agent.submit(text))
            await reached(held)
            with pytest.raises(Busy, match="idle"):
                await agent.submit("/compact")
            held.release()
            await running
    assert len(server.summaries) == 1


@pytest.mark.parametrize("ending", ["finishes", "is cancelled"])
async def test_prompts_sent_during_a_compaction_run_once_and_in_order(lowtide, server, ending):
    """F33."""
    server.summary = held = Hold(SUMMARY)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        tasks = [asyncio.create_task(agent.submit(text)) for text in ("/compact", "One.", "Two.")]
        await reached(held)
        assert len(server.steps) == 11
        if ending == "is cancelled":
            await agent.interrupt()
        held.release()
        first, *rest = await asyncio.gather(*tasks)
        assert not agent.busy and [outcome.status for outcome in rest] == ["done", "done"]
    assert [user.text for user in heard(agent, User)][1:] == ["One.", "Two."]
    assert (first.status == "done") == bool(heard(agent, Checkpoint)) == (ending == "finishes")


async def test_prompts_queued_before_a_crash_are_delivered_once(lowtide, server):
    """F33: the log is taken as it stood while the summary was held."""
    server.summary = held = Hold(SUMMARY)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        tasks = [asyncio.create_task(agent.submit(text)) for text in ("/compact", "One.", "Two.")]
        await reached(held)
        at_the_crash = lowtide.log.read_bytes()
    await asyncio.gather(*tasks)
    lowtide.log.write_bytes(at_the_crash)
    held.release()
    lowtide.run("Three.", "--continue")
    lowtide.run("Four.", "--continue")
    assert [user.text for user in lowtide.events(User)][1:] == ["One.", "Two.", "Three.", "Four."]
    assert len(lowtide.events(Queued)) == 3 and not lowtide.events(Checkpoint)


async def test_interrupt_between_results_leaves_a_valid_session(lowtide, server):
    """F22."""
    commands = ("echo first", "sleep 60", "echo never")
    server.script(Say(calls=[call("bash", command=command) for command in commands]))
    async with lowtide.agent() as agent:
        turn = asyncio.create_task(agent.submit("Go."))
        await until(lambda: len(heard(agent, ToolStarted)) == 2)
        await agent.interrupt()
        assert (await turn).status == "interrupted"
        assert (await agent.submit("Again.")).status == "done"
    first, second, third = heard(agent, Result)
    assert first.text == "first\n" and "while it ran" in second.text and "did not run" in third.text
    assert not server.violations


async def test_interrupted_reply_keeps_what_the_user_has_read(lowtide, server):
    server.script(stall := Stall("The cause is"))
    async with lowtide.agent() as agent:
        turn = asyncio.create_task(agent.submit("Why?"))
        await until(lambda: "".join(delta.text for delta in heard(agent, Delta)) == stall.text)
        await agent.interrupt()
        await turn
        await agent.submit("Go on.")
    assert server.steps[-1].messages[-2].text == "The cause is"


async def test_pin_made_during_a_request_comes_after_its_reply_and_results(lowtide, server):
    server.script(held := Hold(reads(lowtide, 1)[0]))
    async with lowtide.agent() as agent:
        turn = asyncio.create_task(agent.submit("Go."))
        await reached(held)
        await agent.submit("/pin Use metric units")
        held.release()
        await turn
    assert [m.role for m in server.steps[1].messages[1:]] == ["user", "assistant", "tool", "user"]


async def test_read_only_calls_run_together_and_others_alone(lowtide, server):
    running, most = set(), {}

    def tool(name, read_only):
        async def run(arguments, this):
            running.add(this.id)
            await asyncio.sleep(0.01 * arguments["wait"])
            most[name] = max(most.get(name, 0), len(running))
            running.remove(this.id)
            return str(arguments["wait"])

        return lambda host: host.add_tool(
            Tool(name, "A probe.", {"type": "object"}, run, read_only)
        )

    server.script(Say(calls=[call(name, wait=n) for name in ("look", "poke") for n in (3, 2, 1)]))
    async with lowtide.agent(plugins=[tool("look", True), tool("poke", False)]) as agent:
        await agent.submit("Go.")
    assert most == {"look": 3, "poke": 1}
    assert [result.text for result in heard(agent, Result)] == ["3", "2", "1"] * 2


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (ToolCall("read", '{"file_path": "a'), "not valid JSON"),
        (ToolCall("read", "[1]"), "Wrong arguments"),
        (ToolCall("read", "{}"), "file_path"),
        (ToolCall("read", "[" * 100_000), "not valid JSON"),
        (ToolCall("open", "{}"), "no tool 'open'"),
    ],
    ids=range(5),
)
async def test_malformed_call_goes_back_to_the_model(lowtide, server, made, told):
    lowtide.configure(window=1_000_000)
    server.script(Say(calls=[made]))
    async with lowtide.agent() as agent:
        assert (await agent.submit("Go.")).status == "done"
    assert told in server.steps[1].messages[-1].text and not server.violations


@pytest.mark.parametrize("provider", ["openai-compatible", "anthropic", "openai-responses"])
def test_each_new_process_extends_the_same_prefix(lowtide, server, provider):
    lowtide.configure(provider=provider)
    server.script(*reads(lowtide, 2, reasoning="想一想\u2028"), "One.", "Two.")
    assert lowtide.run("First 你好").stdout == "One.\n"
    (lowtide.workspace / "AGENTS.md").write_text("Be brief.")
    assert lowtide.run("Second", "--continue").stdout == "Two.\n"
    assert server.steps[-1].cached >= server.steps[-2].tokens
    assert provider == "anthropic" or breaks(server) == 0


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_signal_during_a_tool_loses_no_finished_step(lowtide, server, sent, status):
    fifo = lowtide.workspace / "gate"
    server.script(*reads(lowtide, 3), Say(calls=[call("bash", command="mkfifo gate; cat gate")]))
    process = lowtide.start("run", "--permission-mode", "full-access", "Go.")
    asyncio.run(until(fifo.exists))
    with fifo.open("w"):
        process.send_signal(sent)
        assert process.wait(30) == status
    lowtide.run("Again.", "--continue")
    assert [end.outcome for end in lowtide.events(TurnEnd)] == ["interrupted", "done"]
    assert len(lowtide.events(Reply)) == 5 and breaks(server) == 0 and not server.violations


def test_second_process_on_a_session_is_refused(lowtide, server):
    server.script(held := Hold("First."))
    first = lowtide.start("run", "Go.")
    assert held.reached.wait(30)
    assert "open in another lowtide" in lowtide.run("Me too.", "--continue", status=1).stderr
    held.release()
    assert first.communicate(timeout=30)[0] == "First.\n"


@pytest.mark.parametrize(
    ("limit", "steps"), [({"max_steps": 3}, 3), ({"max_cost": 0.0008}, 3), ({}, 12)], ids=str
)
async def test_unattended_run_is_stopped(lowtide, server, limit, steps):
    server.fallback = reads(lowtide, 1, 800)[0]
    async with lowtide.agent(**limit) as agent:
        outcome = await agent.submit("Go.")
    assert outcome.status == "failed" and outcome.text.startswith("Stopped")
    assert len(server.steps) == steps


async def test_fork_and_handoff_keep_their_content_when_the_source_is_deleted(lowtide, server):
    server.script(Say(calls=[call("bash", command="seq 90000")]))
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 5, prompt="Keep the API stable.")
        first = agent.session.id
        await agent.submit("/fork")
        second = agent.session.id
        await agent.submit("/handoff")
        for source in (first, second):
            lowtide("sessions", "rm", source)
        assert "45677 45678" in (await agent.submit("/recall 45678")).text
        await agent.submit("Next.")
    assert "Keep the API stable." in server.steps[-1].text and len(server.steps[-1].messages) == 3
    assert len(list((lowtide.home / "spill").iterdir())) == 1


async def test_new_and_resume_move_between_sessions_and_leave_no_empty_one(lowtide, server):
    async with lowtide.agent() as agent:
        await agent.submit("About apples.")
        first = agent.session.id
        await agent.submit("/new")
        assert "About apples." in (await agent.submit("/resume")).text
        with pytest.raises(UsageError, match="No session matches"):
            await agent.submit("/resume nothing")
        await agent.submit(f"/resume {first[-6:]}")
        await agent.submit("More.")
    assert breaks(server) == 0 and [s.id for s in lowtide.sessions.listings()] == [first]


async def test_path_is_a_prompt_and_a_misspelt_command_is_not(lowtide, server):
    async with lowtide.agent() as agent:
        await agent.submit("/var is full")
        with pytest.raises(UsageError, match="Did you mean `compact`"):
            await agent.submit("/compcat now")
    assert [seen.messages[-1].text for seen in server.steps] == ["/var is full"]


async def test_prompt_interrupted_before_its_turn_starts_is_still_logged(lowtide):
    async with lowtide.agent() as agent:
        sent = asyncio.create_task(agent.submit("Never push to main."))
        await asyncio.gather(sent, agent.interrupt())
        assert sent.result().status == "interrupted"
        assert [item.text for item in agent.session.view.items] == ["Never push to main."]


async def test_handoff_of_an_empty_session_changes_nothing(lowtide):
    async with lowtide.agent() as agent:
        before = agent.session.id
        with pytest.raises(UsageError, match="nothing to hand off"):
            await agent.submit("/handoff")
        assert agent.session.id == before


async def test_prompts_sent_during_a_cancelled_handoff_run_in_the_old_session(lowtide, server):
    server.summary = held = Hold()
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 5)
        before, handoff = agent.session.id, asyncio.create_task(agent.submit("/handoff"))
        await reached(held)
        waiting = asyncio.gather(agent.submit("One."), agent.submit("Two."))
        await asyncio.sleep(0)
        await agent.interrupt()
        await asyncio.gather(handoff, waiting)
        assert agent.session.id == before
    assert [seen.messages[-1].text for seen in server.steps[-2:]] == ["One.", "Two."]
