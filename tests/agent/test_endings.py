"""A turn that did nothing is not a success, and one that goes nowhere is stopped."""

from itertools import count, cycle

import pytest
from scripted import Fail, Say, call
from work import heard

from lowtide.agent import progress
from lowtide.core.errors import UsageError
from lowtide.core.events import TurnEnd

pytestmark = pytest.mark.anyio
PRICES = {"input": 1, "output": 2}
NO_ANSWERS = [
    (Say(reasoning="I should write the file."), "reasoning"),
    (Say("<think>I should write the file.</think>"), "reasoning"),
    (Say(reasoning="Let me think on", finish="length"), "output limit"),
    (Say("Writing it.\n<tool_call><function=write><parameter=file_path>a"), "as text"),
    (Say('{"name": "bash", "arguments": {"command": "ls"}}'), "as text"),
    (Say('<｜DSML｜function_calls><｜DSML｜invoke name="read">'), "as text"),
    (Say('```json\n{"name": "bash", "arguments": {"command": "ls `pwd`"}}\n```'), "as text"),
    (Say('I will look.\n[{"arguments": {"command": "ls"}, "name": "bash"}]'), "as text"),
    (Say('Now:\n<tool_call>\n{"name": "create_file", "arguments": {}}'), "as text"),
    (Say("I should write the file.</think>"), "reasoning"),
    (Say("I will", finish="MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
]


@pytest.mark.parametrize(("reply", "cause"), NO_ANSWERS)
async def test_reply_that_is_no_answer_is_asked_for_again_and_then_fails(
    lowtide, server, reply, cause
):
    server.script(reply, reply, "The answer.", reply, reply, reply, "At last.")
    async with lowtide.agent() as agent:
        assert (await agent.submit("Go.")).text == "The answer."
        assert cause in server.steps[1].messages[-1].text
        failed = await agent.submit("Again.")
        assert (failed.status, failed.cause) == ("failed", "no-answer") and cause in failed.text
        assert (await agent.submit("/retry")).text == "At last."
    assert not server.violations


@pytest.mark.parametrize("dialect", ["openai-compatible", "anthropic", "openai-responses"])
async def test_empty_reply_to_results_is_no_answer(lowtide, server, dialect):
    lowtide.configure(models=[server.model(dialect)])
    looking = Say("Let me look.", [call("read", file_path="a")])
    server.script(looking, Say(), "It is missing.", looking, Say(), Say(), Say(), "At last.")
    async with lowtide.agent() as agent:
        assert (await agent.submit("Go.")).text == "It is missing."
        failed = await agent.submit("Again.")
        assert failed.cause == "no-answer" and "was empty" in failed.text
        assert (await agent.submit("Go on.")).text == "At last."
    assert not server.violations


@pytest.mark.parametrize(
    "answer",
    [
        "Qwen emits `<tool_call>` around a write call.",
        "It prints:\n```\n<tool_call><function=write>\n```",
        '```json\n{"name": "tide", "parameters": {"port": "Brest"}}\n```',
        "It closes its reasoning with `</think>`",
        "The <tool_call> tag is unknown to this parser.",
    ],
)
async def test_answer_that_speaks_of_calls_is_an_answer(lowtide, server, answer):
    server.script(answer)
    async with lowtide.agent() as agent:
        assert (await agent.submit("Explain.")).text == answer


async def test_reply_that_a_filter_emptied_fails(lowtide, server):
    server.script(Say(reasoning="Hm.", finish="filtered"))
    async with lowtide.agent() as agent:
        assert (await agent.submit("Go.")).status == "failed"


@pytest.mark.parametrize("period", [2, 3, 7])
async def test_cycle_of_any_short_period_is_warned_of_and_stopped(lowtide, server, period):
    (lowtide.workspace / "a").write_text("".join(f"line {n}\n" for n in range(100)))
    steps = cycle(Say(calls=[call("read", file_path="a", offset=n + 1)]) for n in range(period))
    server.fallback = lambda _: next(steps)
    async with lowtide.agent(max_steps=60) as agent:
        outcome = await agent.submit("Go.")
    assert "the same calls" in outcome.text and len(server.steps) <= 6 * period
    assert server.steps[-1].text.count("Try something else") == 1


@pytest.mark.parametrize(("command", "cause"), [("true", "cycle"), ("sleep 0", "max-steps")])
async def test_neither_new_words_nor_slow_work_hide_a_cycle(
    lowtide, server, monkeypatch, command, cause
):
    monkeypatch.setattr(progress, "_WAITING", 0)
    tries = count()
    server.fallback = lambda _: Say(
        calls=[call("bash", command=command, description=f"Try {next(tries)}")]
    )
    async with lowtide.agent(max_steps=13) as agent:
        assert (await agent.submit("Go.")).cause == cause


async def test_repeated_check_between_new_work_is_no_cycle(lowtide, server):
    check = Say(calls=[call("read", file_path="missing")])
    for n in range(15):
        server.script(Say(calls=[call("write", file_path=f"f{n}", content="x")]), check)
    async with lowtide.agent() as agent:
        assert (await agent.submit("Go.")).status == "done"
    assert "Try something else" not in server.steps[-1].text


@pytest.mark.parametrize("usage", ["missing", "zero", {"input": 10, "output": 1}])
@pytest.mark.parametrize("delegated", [False, True])
async def test_limit_on_cost_holds_when_the_server_reports_too_little(
    lowtide, server, usage, delegated
):
    lowtide.configure(prices=PRICES)
    numbers = count()
    if delegated:
        server.script(Say(calls=[call("subagent", prompt="Look.")], usage=usage))
    server.fallback = lambda _: Say(
        calls=[call("read", file_path=f"f{next(numbers)}")], usage=usage
    )
    async with lowtide.agent(max_cost=0.005, max_steps=20) as agent:
        outcome = await agent.submit("Go.")
    billed = [seen.tokens / 1e6 for seen in server.steps]
    assert "--max-cost" in outcome.text and sum(billed[:-1]) < 0.005 * 1.2
    assert sum(billed) > 0.005 / 2


@pytest.mark.parametrize("server_is", ["honest about dots", "silent about hits"])
async def test_low_count_that_has_a_good_cause_is_not_overcharged(lowtide, server, server_is):
    lowtide.configure(prices=PRICES | {"cacheRead": 0.01})
    (lowtide.workspace / "a").write_text("." * 30_000 if "dots" in server_is else "tide " * 900)
    numbers = count()

    def step(seen):
        read = call("read", file_path=f"f{n}" if (n := next(numbers)) else "a")
        counted = min(seen.tokens, 2_000) if "dots" in server_is else seen.tokens - seen.cached
        return Say(calls=[read], usage={"input": counted})

    server.fallback = step
    async with lowtide.agent(max_steps=8) as agent:
        await agent.submit("Go.")
        assert agent.host.spent < agent.session.view.totals.cost * 1.3


async def test_retry_sends_the_request_that_failed(lowtide, server):
    server.script(Say(calls=[call("read", file_path="a")]), Fail(401, "Bad key"), "Done.")
    async with lowtide.agent() as agent:
        with pytest.raises(UsageError, match="nothing to retry"):
            await agent.submit("/retry")
        assert (await agent.submit("Go.")).cause == "auth"
        outcome = await agent.submit("/retry")
        assert (outcome.text, outcome.command) == ("Done.", None)
        with pytest.raises(UsageError, match="nothing to retry"):
            await agent.submit("/retry")
    assert server.steps[2].messages == server.steps[1].messages
    assert [end.cause for end in heard(agent, TurnEnd)] == ["auth", None]
