"""When the engine acts: counting, triggers, and reading a provider's refusals."""

import base64
import json
import random

import pytest
from PIL import Image
from scripted import Fail, Say, call
from work import a_read, heard, prose, reads, work

from lowtide.core.errors import UsageError
from lowtide.core.events import Checkpoint, Limit, Result, Rewrite
from lowtide.core.live import Notice
from lowtide.plugins import Output, Tool

pytestmark = pytest.mark.anyio


def fixed_prefix(tokens):
    return [lambda host: host.instructions.append(prose("house rules", tokens))]


async def test_prefix_that_cannot_fit_stops_and_shows_what_fills_the_window(lowtide, server):
    """F1."""
    async with lowtide.agent(plugins=fixed_prefix(40_000)) as agent:
        outcome = await agent.submit("Hello")
    assert outcome.status == "failed"
    assert "system" in outcome.text and "32,768" in outcome.text
    assert not server.requests


async def test_prefix_above_the_trigger_does_not_compact_at_every_step(lowtide, server):
    """F1."""
    lowtide.configure({"compaction-basic": {"thresholdRatio": 0.5, "retainTokens": 500}})
    async with lowtide.agent(plugins=fixed_prefix(17_000)) as agent:
        await work(agent, lowtide, 30, 100)
    assert len(server.summaries) <= 3


@pytest.mark.parametrize("restart", [False, True])
async def test_usage_from_before_a_compaction_causes_no_second_one(lowtide, server, restart):
    """F2."""
    async with lowtide.agent() as agent:
        server.script(*reads(lowtide, 16), Say("Done.", usage={"input": 26_500}))
        await agent.submit("Read them.")
        await agent.submit("/compact")
        if not restart:
            await work(agent, lowtide, 2, 100)
    async with lowtide.agent(resume=True) as agent:
        await work(agent, lowtide, 2, 100)
    assert len(server.summaries) == 1


@pytest.mark.parametrize("usage", ["zero", "missing", {"input": 10, "output": 1}])
async def test_trigger_works_without_usable_usage(lowtide, server, usage):
    """F3."""
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 40, usage=usage)
    assert server.summaries and not server.overflows


async def test_cached_tokens_are_not_added_up_into_the_context(lowtide, server):
    """F3."""
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 12, 1000)
        assert agent.engine.view.totals.cache_read > 2 * server.window
        assert agent.engine.view.count == pytest.approx(server.steps[-1].tokens, abs=30)
    assert not server.summaries


DENSE = {
    "chinese": lambda r: "".join(chr(r.randrange(0x4E00, 0x9FA5)) for _ in range(3000)),
    "json": lambda r: json.dumps([{"k": r.random(), "值": r.randrange(99)} for _ in range(200)]),
    "base64": lambda r: base64.b64encode(r.randbytes(3000)).decode(),
}


@pytest.mark.parametrize("kind", DENSE)
async def test_dense_text_never_overflows_even_with_no_usage(lowtide, server, kind):
    """F4."""
    server.usage, dice = "missing", random.Random(1)
    server.script(*(Say(calls=[a_read(lowtide, 0, DENSE[kind](dice))]) for _ in range(30)))
    async with lowtide.agent() as agent:
        assert (await agent.submit("读一下这些文件")).status == "done"
    assert server.summaries and not server.overflows


async def test_chinese_output_spills_by_its_tokens_not_its_length(lowtide, server):
    """F4: 20,000 characters would be 5,000 tokens at four a token."""
    lowtide.configure(window=1_000_000)
    (lowtide.workspace / "log").write_text(
        "".join(f"第{n}行：潮水退去之后石头都在\n" for n in range(1200))
    )
    server.script(Say(calls=[call("bash", command="cat log")]))
    async with lowtide.agent() as agent:
        await agent.submit("看日志")
    assert heard(agent, Result)[0].spill
    assert server.steps[1].messages[-1].tokens <= 12_500


@pytest.mark.parametrize(
    ("window", "output"), [(8192, 4096), (32_768, 30_000), (65_536, 64_000), (1_000_000, 256_000)]
)
async def test_output_reserve_never_crowds_out_the_prompt(lowtide, server, window, output):
    """F5."""
    lowtide.configure(window=window, maxOutputTokens=output)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 25, 400)
    assert not server.overflows
    assert min(seen.max_tokens for seen in server.steps) >= min(output, window // 3)


async def test_output_limit_as_large_as_the_window_is_refused_with_its_figures(lowtide):
    """F5."""
    lowtide.configure(maxOutputTokens=32_768)
    with pytest.raises(UsageError, match=r"maxOutputTokens 32,768.*Lower"):
        async with lowtide.agent():
            pass


async def test_two_hundred_steps_of_one_turn_fit(lowtide, server):
    """F6."""
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 200, 400, prompt="Survey every file, and list the odd ones.")
    assert len(server.summaries) > 2 and not server.overflows
    assert "Survey every file, and list the odd ones." in server.steps[-1].text


@pytest.mark.parametrize("tool", ["read", "bash"])
async def test_parallel_batch_shares_one_budget(lowtide, server, tool):
    """F6."""
    calls = [a_read(lowtide, 3_300) for _ in range(20)]
    if tool == "bash":
        calls = [call("bash", command=f"cat {each.args['file_path']}") for each in calls]
    server.script(Say(calls=calls))
    async with lowtide.agent() as agent:
        await agent.submit("Read all twenty.")
    results = [message for message in server.steps[1].messages if message.role == "tool"]
    assert all("line 1 " in result.text for result in results) and len(results) == 20
    assert server.steps[1].tokens < 9_000
    assert not heard(agent, Rewrite | Checkpoint)


@pytest.mark.parametrize(
    "refusal",
    [
        *("deepseek", "llama.cpp", "vllm", "openai", "gateway", "chinese"),
        Fail(413),
    ],
    ids=str,
)
async def test_lower_real_window_is_learnt_from_a_refusal_for_size(lowtide, server, refusal):
    """F7, F9."""
    lowtide.configure(contextWindow=131_072, maxOutputTokens=4096)
    server.overflow, written = refusal, (lowtide.home / "config.yml").read_text()
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 45, 1500)
    refused = len(server.overflows)
    async with lowtide.agent(resume=True) as agent:
        await work(agent, lowtide, 30, 1500)
    assert 1 <= refused == len(server.overflows) <= 5
    assert 20_000 < lowtide.events(Limit)[-1].window <= 32_768
    assert (lowtide.home / "config.yml").read_text() == written


@pytest.mark.parametrize("refusal", [Fail(400, "Backend said no"), Fail(422, "Das geht so nicht.")])
async def test_overflow_in_unknown_words_is_got_past_each_time(lowtide, server, refusal):
    """F7."""
    lowtide.configure(contextWindow=131_072, maxOutputTokens=4096)
    server.overflow = refusal
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 45, 1500)
    assert len(heard(agent, Checkpoint)) >= 2 and not heard(agent, Limit)


async def test_output_limit_too_high_for_the_real_window_costs_no_history(lowtide, server):
    """F9."""
    lowtide.configure(contextWindow=1_000_000, maxOutputTokens=256_000)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 3)
    assert len(server.overflows) == 1 and not heard(agent, Checkpoint)


async def test_length_stop_after_one_token_is_an_overflow(lowtide, server):
    """F7."""
    server.script(*reads(lowtide, 15), Say("I", finish="length"), "The whole answer.")
    async with lowtide.agent() as agent:
        assert (await agent.submit("Read.")).text == "The whole answer."
    assert [checkpoint.reason for checkpoint in heard(agent, Checkpoint)] == ["overflow"]


async def test_endless_overflow_gives_up_with_the_providers_words(lowtide, server):
    """F7."""
    server.script(*reads(lowtide, 15))
    server.fallback = Fail(400, "prompt is too long for this key")
    async with lowtide.agent() as agent:
        outcome = await agent.submit("Read.")
    assert outcome.status == "failed" and "too long for this key" in outcome.text
    assert len(server.steps) <= 15 + 5


@pytest.mark.parametrize(
    "fault",
    [
        Fail(429),
        Fail(429, "Daily limit of 200000 tokens exceeded. Please reduce the length."),
        Fail(402, "Insufficient Balance"),
        Fail(400, "Content policy violation"),
    ],
    ids=str,
)
async def test_other_errors_leave_history_as_it_was(lowtide, server, fault):
    """F8."""
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 12)
        before = list(agent.engine.view.items)
        server.fallback = fault
        assert (await agent.submit("More.")).status == "failed"
        assert agent.engine.view.items[:-1] == before
        assert agent.engine.budget.window == 32_768
    assert fault.status == 400 or not server.summaries


async def test_passing_refusal_costs_no_history_and_teaches_no_window(lowtide, server):
    """F8."""
    server.script(*reads(lowtide, 12), Fail(400, "E1042"))
    async with lowtide.agent() as agent:
        assert (await agent.submit("Read.")).status == "done"
    assert not heard(agent, Checkpoint | Limit)


async def test_answer_with_usage_past_the_window_is_kept(lowtide, server):
    """F8."""
    server.script(Say("All of it.", usage={"input": 50_000}), "And more.")
    async with lowtide.agent() as agent:
        assert (await agent.submit("Go.")).text == "All of it."
        assert (await agent.submit("Again.")).text == "And more."


async def test_silent_truncation_is_noticed_and_avoided(lowtide, server):
    """F9."""
    lowtide.configure(window=16_384, contextWindow=131_072, maxOutputTokens=2048)
    server.truncate = True
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 50)
    assert any("drops input" in notice.text for notice in heard(agent, Notice))
    assert max(seen.tokens for seen in server.steps[-25:]) < 16_384


async def test_images_are_offloaded_when_the_body_is_too_large(lowtide, server):
    """F10."""
    lowtide.configure(window=1_000_000, images=True)
    server.max_body = 1_000_000
    for n in range(12):
        noise = Image.frombytes("L", (387, 387), random.Random(n).randbytes(387 * 387))
        noise.save(lowtide.workspace / f"{n}.png")
        server.script(Say(calls=[call("read", file_path=f"{n}.png")]))
    async with lowtide.agent() as agent:
        assert (await agent.submit("Look.")).status == "done"
    assert server.steps[-1].messages[-1].images or server.steps[-1].messages[-2].images
    assert "image no longer shown" in server.steps[-1].text
    assert len(server.overflows) == 1 and not server.summaries


async def test_result_too_large_for_the_window_is_squeezed_last(lowtide, server):
    lowtide.configure({"spill-policy": {"maxInlineTokens": 100_000}})

    async def flood(arguments, _):
        return Output(prose("flood", 60_000))

    server.script(Say(calls=[call("flood")]))
    tool = Tool("flood", "Floods.", {"type": "object"}, flood)
    async with lowtide.agent(plugins=[lambda host: host.add_tool(tool)]) as agent:
        assert (await agent.submit("Go.")).status == "done"
    assert [rewrite.stage for rewrite in heard(agent, Rewrite)] == ["squeeze"]
    assert "flood line 1 " in server.steps[-1].text and not server.overflows


@pytest.mark.parametrize("made_up", [30_000, 1_000_000, "running total"])
async def test_made_up_usage_does_not_fold_at_every_step(lowtide, server, made_up):
    def step(read):
        def answer(_):
            total = sum(seen.tokens for seen in server.steps)
            return Say(
                calls=[read], usage={"input": total if isinstance(made_up, str) else made_up}
            )

        return answer

    server.script(*(step(a_read(lowtide, 800)) for _ in range(40)))
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 0)
    assert len(server.summaries) <= 3 and not server.overflows


async def test_overflow_with_compaction_disabled_names_the_row(lowtide, server):
    lowtide.configure({"compaction-basic": False})
    server.script(*(Say(calls=[a_read(lowtide, 3000)]) for _ in range(15)))
    async with lowtide.agent() as agent:
        assert (await agent.submit("Read.")).text.endswith("enable compaction-basic.")


async def test_tiny_real_window_is_learnt_from_bare_refusals(lowtide, server):
    lowtide.configure(window=4096, contextWindow=32_768, maxOutputTokens=4096)
    server.overflow = Fail(413)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 25, 500)
    assert len(server.overflows) < 6
