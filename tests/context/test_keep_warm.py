"""Renewing the cache through a pause, at less than a miss would cost."""

import asyncio

import pytest
from scripted import SUMMARY, Hold, Say, Stall, call
from work import heard, reached, work

from lowtide.context.cache import Cache
from lowtide.core.events import Attempt, Checkpoint, Reply
from lowtide.core.live import Delta

pytestmark = pytest.mark.anyio

CLAUDE = {"input": 2, "cacheRead": 0.1, "cacheWrite": 2.5, "output": 10}


def configure(lowtide, ttl=300, prices=CLAUDE, rows=None):
    lowtide.configure(
        rows, window=1_000_000, provider="anthropic", cacheTtlSeconds=ttl, prices=prices
    )


async def pause(agent, server, seconds):
    """Let that time pass, for the agent and the server, with each upkeep at its time."""
    engine, now = agent.engine, agent.session.clock()
    end, server.cache_ttl = now + seconds, 300
    agent.session.clock = server.clock = lambda: now
    provider = agent.host.providers["anthropic"](agent.host.model)
    while (upkeep := engine.upkeep()) and upkeep.at <= end:
        now = upkeep.at
        await engine.keep_warm(provider.complete)
        await engine.compactor.settle()
    now = end
    await provider.aclose()
    return [attempt for attempt in heard(agent, Attempt) if attempt.purpose == "keep-warm"]


async def test_cache_outlives_a_pause(lowtide, server):
    configure(lowtide)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        spent = agent.engine.view.totals.cost
        renewals = await pause(agent, server, 1_200)
        assert agent.engine.view.totals.cost == pytest.approx(spent + sum(r.cost for r in renewals))
        await agent.submit("Back.")
    assert len(renewals) == len(server.renewals) == 4
    assert server.steps[-1].cached > 0.95 * server.steps[-1].tokens


@pytest.mark.parametrize(("hit", "count"), [(0.1, 13), (0.5, 4)])
async def test_renewals_end_after_an_hour_or_at_the_cost_of_a_miss(lowtide, server, hit, count):
    configure(lowtide, prices=CLAUDE | {"cacheRead": hit})
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        renewals = await pause(agent, server, 20_000)
    assert count - 1 <= len(renewals) <= count
    assert sum(r.cost for r in renewals) <= server.steps[-1].tokens * (2.5 - hit) / 1e6 * 1.001


async def test_renewal_that_misses_is_the_last(lowtide, server):
    configure(lowtide)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        server.cache.clear()
        assert len(await pause(agent, server, 1_200)) == 1
        await agent.submit("Back.")
        assert len(await pause(agent, server, 1_200)) == 1


async def test_large_context_is_folded_while_it_is_warm(lowtide, server):
    configure(lowtide)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 36, 1500)
        assert not server.summaries
        await pause(agent, server, 20_000)
        await agent.submit("Back.")
    (summary,) = server.summaries
    assert summary.cached > 0.95 * summary.tokens and heard(agent, Checkpoint)
    assert server.steps[-1].tokens < server.steps[-2].tokens / 3


@pytest.mark.parametrize(
    "unknown", [{"ttl": None}, {"prices": None}, {"rows": {"context-planner": False}}]
)
async def test_nothing_is_renewed_without_a_ttl_prices_or_the_planner(lowtide, server, unknown):
    configure(lowtide, **unknown)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 3)
        assert not await pause(agent, server, 1_200)


async def test_timer_renews_while_a_tool_runs(lowtide, server):
    configure(lowtide, ttl=2)
    server.renewal = renewal = Hold(Say())
    server.script(Say(calls=[call("bash", command="until [ -e go ]; do sleep 0.05; done")]))
    async with lowtide.agent() as agent:
        turn = asyncio.create_task(agent.submit("Wait."))
        await reached(renewal)
        renewal.release()
        (lowtide.workspace / "go").touch()
        assert (await turn).status == "done"
    assert server.renewals[0].messages == server.steps[0].messages and not server.violations


async def test_compact_on_a_cold_cache_writes_none(lowtide, server):
    configure(lowtide, rows={"context-planner": {"keepWarmSeconds": 0}})
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        await pause(agent, server, 1_200)
        await agent.submit("/compact")
    assert not heard(agent, Attempt)[-1].usage.cache_write


async def test_transcript_is_not_written_to_the_cache(lowtide, server):
    configure(lowtide)
    server.summary = ["", SUMMARY]
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10)
        await agent.submit("/compact")
    assert heard(agent, Checkpoint)[0].method == "transcript"
    assert not heard(agent, Attempt)[-1].usage.cache_write


def test_ttl_runs_from_the_start_of_a_request():
    cache = Cache()
    cache.stepped(Reply("At last.", seconds=200, time=1_000))
    assert cache.is_warm(1_099, ttl=300) and not cache.is_warm(1_101, ttl=300)


async def test_no_renewal_passes_the_limit_on_cost(lowtide, server):
    configure(lowtide, ttl=1)
    async with lowtide.agent(max_cost=1e-6) as agent:
        await agent.submit("Hello.")
        await asyncio.sleep(agent.engine.upkeep().at - agent.session.clock() + 0.1)
    assert not server.renewals


async def test_nothing_is_renewed_at_another_effort(lowtide, server):
    configure(lowtide)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 3)
        await agent.submit("/effort high")
        assert not await pause(agent, server, 1_200)


async def test_no_second_summary_begins_during_compact(lowtide, server):
    configure(lowtide)
    server.summary = [summary := Hold(SUMMARY), SUMMARY]
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 36, 1500)
        compact = asyncio.create_task(agent.submit("/compact"))
        await reached(summary)
        await pause(agent, server, 20_000)
        summary.release()
        await compact
    assert len(server.summaries) == 1


@pytest.mark.parametrize("said", ["", "Let me see"])
async def test_timer_renews_after_an_interrupt(lowtide, server, said):
    configure(lowtide, ttl=1)
    server.renewal = renewal = Hold(Say())
    renewal.release()

    def stop(event):
        if isinstance(event, Delta):
            streaming.set()

    async with lowtide.agent() as agent:
        await agent.submit("Hello.")
        streaming = asyncio.Event()
        agent.subscribe(stop)
        server.script(Stall(said or " "))
        turn = asyncio.create_task(agent.submit("Think."))
        await streaming.wait()
        await agent.interrupt()
        await turn
        await reached(renewal)
