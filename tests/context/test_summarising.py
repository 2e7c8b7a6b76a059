"""The summary request, its checks, and the ladder below it."""

from pathlib import Path

import pytest
from scripted import SUMMARY, Disconnect, Drip, Fail, Say, Server, Stall, call
from work import heard, prose, work

from lowtide.context.compaction.plan import NotFolded
from lowtide.core.events import Attempt, Breaker, Checkpoint, User
from lowtide.core.live import Notice

pytestmark = pytest.mark.anyio

RULE = "Never touch vendor/, and 不要修改数据库迁移文件。"
BROKEN = {
    "junk": "OK.",
    "nothing": " \n",
    "reasoning": Say(reasoning="Let me think about what to put in the summary. " * 20),
    "tool call": Say("I will carry on.", [call("write", file_path="oops", content="x")]),
    "bloat": prose("bloat", 9_000),
    "cut off": Say(SUMMARY, finish="length"),
    "error text": "Error: upstream connect error or disconnect/reset before headers, try again.",
    "disconnect": Disconnect(SUMMARY),
    "500": Fail(500, "boom"),
}


@pytest.mark.parametrize("kind", BROKEN)
async def test_rule_survives_a_broken_summariser(lowtide, server, kind):
    """F12, F14, F18: the task finishes, and a breaker spaces the attempts."""
    server.summary = BROKEN[kind]
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 2, prompt=RULE)
        await work(agent, lowtide, 90)
    assert RULE in server.steps[-1].text
    assert {checkpoint.method for checkpoint in heard(agent, Checkpoint)} == {"ledger"}
    assert len(server.summaries) == 2 and not server.overflows
    assert sum("summary failed" in notice.text for notice in heard(agent, Notice)) == 1
    assert not (lowtide.workspace / "oops").exists()


@pytest.mark.parametrize("kind", BROKEN)
async def test_rejected_summary_leaves_history_byte_identical(lowtide, server, kind):
    """F13, F16."""
    server.summary = BROKEN[kind]
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        with pytest.raises(NotFolded, match="History is unchanged"):
            await agent.submit("/compact")
        await agent.submit("Next.")
    before, after = (seen.body["messages"] for seen in server.steps[-2:])
    assert after[: len(before)] == before
    attempts = heard(agent, Attempt)
    assert all(attempt.error for attempt in attempts)
    assert kind in ("500", "disconnect") or all(attempt.cost for attempt in attempts)


async def test_breaker_backs_off_across_restarts_and_closes_on_success(lowtide, server):
    """F12."""
    server.summary = Fail(500, "boom")
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 26)
    async with lowtide.agent(resume=True) as agent:
        await work(agent, lowtide, 15)
        assert len(server.summaries) == 2
        assert "paused" in (await agent.submit("/context")).text
        real = agent.session.clock
        agent.session.clock = lambda: real() + 31
        await work(agent, lowtide, 25)
        server.summary, agent.session.clock = SUMMARY, lambda: real() + 100
        await work(agent, lowtide, 25)
    first, second, closed = lowtide.events(Breaker)
    assert (round(first.until - first.time), round(second.until - second.time)) == (30, 60)
    assert closed.failures == 0


async def test_silent_summary_times_out_but_a_slow_one_finishes(lowtide, server):
    """F12."""
    lowtide.configure(idleTimeoutSeconds=0.8)
    server.summary = [Stall("## Goal"), Drip(SUMMARY[:300], 0.1)]
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        await agent.submit("/compact")
    assert heard(agent, Checkpoint)[0].summary == SUMMARY[:300].strip()


async def test_tool_call_is_followed_by_a_retry_without_tools(lowtide, server):
    """F14."""
    server.summary = lambda seen: BROKEN["tool call"] if seen.tools else SUMMARY
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 30)
    assert heard(agent, Checkpoint)[0].method == "transcript"
    assert SUMMARY in server.steps[-1].text
    assert not (lowtide.workspace / "oops").exists()


@pytest.mark.parametrize("provider", ["openai-compatible", "anthropic", "openai-responses"])
async def test_summary_request_hits_the_cache(lowtide, server, provider):
    """F15, F23."""
    lowtide.configure(provider=provider, reasoningEffort="low")
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 30, reasoning="This file next.")
    async with lowtide.agent(resume=True) as agent:
        await work(agent, lowtide, 2, reasoning="And this.")
    summary = server.summaries[0]
    assert summary.cached > 0.95 * summary.tokens
    assert (summary.effort, summary.tools) == (server.steps[0].effort, server.steps[0].tools)
    assert all(seen.status == 200 for seen in server.requests)


async def test_switch_to_a_small_model_summarises_in_chunks(lowtide, server):
    """F11."""
    with Server(window=400_000) as large:
        lowtide.configure(
            {"context-planner": False}, models=[large.model(id="big"), server.model()]
        )
        async with lowtide.agent() as agent:
            lowtide.server = large
            await work(agent, lowtide, 2, prompt=RULE)
            await work(agent, lowtide, 100, 2000)
            lowtide.server = server
            await agent.submit("/model scripted")
            await work(agent, lowtide, 2)
    assert heard(agent, Checkpoint)[0].method == "chunked"
    assert len(server.summaries) > 2 and not server.overflows
    assert RULE in server.steps[-1].text


async def test_small_summary_model_that_overstates_its_window_still_gets_there(lowtide, server):
    """F11."""
    with Server(window=6_000) as small:
        models = [server.model(), small.model(id="cheap", contextWindow=32_768)]
        lowtide.configure({"compaction-basic": {"summarizationModel": "cheap"}}, models=models)
        async with lowtide.agent() as agent:
            await work(agent, lowtide, 30)
    assert small.overflows and not server.summaries
    assert heard(agent, Checkpoint)[0].summary == SUMMARY


async def test_paste_larger_than_the_window_is_spilled(lowtide, server):
    """F11."""
    paste = f"Why does this fail?\n{prose('paste', 80_000)}Answer in one line."
    async with lowtide.agent() as agent:
        assert (await agent.submit(paste)).status == "done"
    sent = server.steps[0].messages[-1].text
    assert sent.startswith("Why does this fail?") and "Answer in one line." in sent
    assert Path(heard(agent, User)[0].spill.path).read_text() == paste


async def test_no_call_when_too_little_would_be_freed(lowtide, server):
    """F16."""
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 1, 30)
        assert "too little" in (await agent.submit("/compact")).text
    assert not server.summaries


async def test_compacting_twice_with_nothing_new_makes_one_call(lowtide, server):
    """F17."""
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 18)
        for _ in range(5):
            await agent.submit("/compact")
    assert len(server.summaries) == 1


async def test_summariser_that_only_appends_cannot_grow_the_checkpoint(lowtide, server):
    """F17."""
    server.summary = lambda _: prose("so far", 400 * len(server.summaries))
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 1, prompt="The port is 48213.")
        for _ in range(20):
            await work(agent, lowtide, 20)
        found = (await agent.submit("/recall so far line 1 the tide")).text
    checkpoints = heard(agent, Checkpoint)
    assert len(checkpoints) >= 20 and max(c.tokens for c in checkpoints) < 9_000
    assert "The port is 48213." in server.steps[-1].text
    assert f"id={checkpoints[0].seq} " in found


async def test_summarizer_none_never_calls_a_model(lowtide, server):
    lowtide.configure({"compaction-basic": {"summarizer": "none"}})
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 40, prompt=RULE)
    assert heard(agent, Checkpoint) and not server.summaries
    assert RULE in server.steps[-1].text


async def test_focus_outline_and_cap_reach_the_summary_request(lowtide, server):
    lowtide.configure(
        {"compaction-basic": {"summaryPrompt": "List {files} only.", "maxTokens": 900}}
    )
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        await agent.submit("/compact 数据库 schema")
    instruction = server.summaries[0].messages[-1].text
    assert "List {files} only." in instruction and "数据库 schema" in instruction
    assert server.summaries[0].max_tokens == 900


async def test_auto_false_leaves_only_the_command(lowtide, server):
    lowtide.configure({"compaction-basic": {"auto": False}})
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 27)
        assert not server.summaries
        await agent.submit("/compact")
    assert len(heard(agent, Checkpoint)) == 1


async def test_long_tool_call_written_as_text_is_no_summary(lowtide, server):
    server.summary = [f"<tool_call>write {prose('content', 400)}</tool_call>", SUMMARY]
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 30)
        assert agent.engine.view.checkpoint.summary == SUMMARY


async def test_failures_of_one_model_do_not_pause_the_next(lowtide, server):
    lowtide.configure(models=[server.model(maxRetries=0), server.model(id="other")])
    server.summary = lambda seen: SUMMARY if seen.model == "other" else ""
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 25)
        assert agent.engine.view.breaker.failures
        await agent.submit("/model other")
        await work(agent, lowtide, 25)
        assert agent.engine.view.checkpoint.summary == SUMMARY


async def test_focus_too_long_to_send_is_refused_without_a_call(lowtide, server):
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        with pytest.raises(NotFolded, match="focus has"):
            await agent.submit(f"/compact {prose('focus', 40_000)}")
    assert not server.summaries
