"""The planner: it folds when that pays, and only then."""

import pytest
from scripted import Say, call
from work import a_read, heard, reads, work

from lowtide.core.events import Checkpoint, Result, Rewrite

pytestmark = pytest.mark.anyio


CHEAPEST = {"patience": 1}


async def session(lowtide, planner=None, steps=110, tokens=1500, **model):
    """Run one long turn, and return its folds and its bill."""
    lowtide.configure(
        {"context-planner": planner is not False and CHEAPEST | (planner or {})},
        window=1_000_000,
        **model,
    )
    async with lowtide.agent() as agent:
        await work(agent, lowtide, steps, tokens)
        return heard(agent, Checkpoint), agent.engine.view.totals.cost


async def test_planned_folds_lower_the_bill_and_say_why(lowtide):
    folds, bill = await session(lowtide)
    none, bill_without = await session(lowtide, False)
    assert not none and bill < 0.85 * bill_without
    assert all(f.reason == "planned" and f.method == "cached" and f.before >= 48_000 for f in folds)
    assert "carrying old history has cost $" in folds[0].why


async def test_small_context_is_never_folded_however_long_it_is_carried(lowtide):
    folds, _ = await session(lowtide, steps=200, tokens=150)
    assert not folds


async def test_patience_trades_cost_for_context(lowtide):
    usual, _ = await session(lowtide)
    patient, _ = await session(lowtide, {"patience": 3}, steps=150)
    assert patient[0].before > 1.4 * usual[0].before


async def test_ceiling_holds_even_when_summaries_fail(lowtide, server):
    server.summary = ""
    await session(lowtide, {"maxContextTokens": 20_000}, steps=50)
    assert max(seen.tokens for seen in server.steps) <= 20_000


async def test_price_step_is_not_crossed(lowtide, server):
    prices = {"input": 2, "cacheRead": 0.0001, "output": 10, "longContext": {"above": 60_000}}
    await session(lowtide, steps=60, prices=prices)
    assert 45_000 < max(seen.tokens for seen in server.steps) <= 60_000


async def test_unknown_prices_assume_a_cheap_cache(lowtide):
    folds, bill = await session(lowtide, prices=None)
    assert bill is None and folds[0].before > 60_000 and "fresh tokens" in folds[0].why


async def test_with_no_cache_it_folds_near_the_floor(lowtide, server):
    server.usage = {"cached": 0}
    folds, _ = await session(lowtide, steps=50)
    assert folds[0].before < 70_000 and "no cache hits" in folds[0].why


async def test_cold_cache_is_refilled_by_one_request_and_not_by_two(lowtide, server):
    lowtide.configure(window=1_000_000, cacheTtlSeconds=300)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 40, 1500)
    lowtide.configure({"context-planner": {"patience": 0.01}}, cacheTtlSeconds=300)
    async with lowtide.agent(resume=True) as agent:
        real = agent.session.clock
        agent.session.clock = lambda: real() + 301
        server.cache.clear()
        await work(agent, lowtide, 2, prompt="Back from lunch.")
    assert server.summaries[0].cached > 0.95 * server.summaries[0].tokens


async def test_rereads_make_it_back_off(lowtide, server):
    async def second_fold(rereading):
        lowtide.configure({"context-planner": CHEAPEST}, window=1_000_000)
        folded, unread = reads(lowtide, 20, 1500), reads(lowtide, 12, 1500)
        peeks = [
            call("read", **s.calls[0].args, limit=1) for s in (folded if rereading else unread)
        ]
        server.script(*folded, "Done.", Say(calls=peeks[:12]))
        async with lowtide.agent() as agent:
            await agent.submit("Go.")
            await agent.submit("/compact")
            await work(agent, lowtide, 80, 1500)
        return heard(agent, Checkpoint)[1]

    calm, backed_off = await second_fold(False), await second_fold(True)
    assert backed_off.before > 1.15 * calm.before and "12 re-reads" in backed_off.why


async def test_passage_in_view_is_not_repeated_until_its_first_copy_goes(lowtide, server):
    """F26: a pointer never leads to text that the model can no longer see."""
    lowtide.configure(
        {"compaction-micro": {"clearableTools": ["read"], "retainRecent": 1}}, window=1_000_000
    )
    whole = a_read(lowtide, 3_000)
    name = whole.args["file_path"]
    server.script(Say(calls=[call("read", file_path=name, limit=80)]), Say(calls=[whole]))
    async with lowtide.agent() as agent:
        await agent.submit("Read on.")
        shown = server.steps[-1].messages[-1].text
        assert f"[76 lines exactly as above, in the result of read {name};" in shown
        assert [f" line {n} " in shown for n in (2, 3, 78, 79)] == [True, False, False, True]
        await agent.submit("/clear-results")
    async with lowtide.agent(resume=True) as agent:
        await agent.submit("And now?")
    assert server.steps[-1].messages[-3].text == (lowtide.workspace / name).read_text()


async def test_model_that_asks_again_after_a_pointer_gets_the_text(lowtide, server):
    lowtide.configure(window=1_000_000)
    server.script(*reads(lowtide, 1) * 3)
    async with lowtide.agent() as agent:
        await agent.submit("Look.")
    assert [bool(result.leans) for result in heard(agent, Result)] == [False, True, False]


async def test_fold_that_has_paid_for_itself_comes_before_the_pruner_breaks_the_cache(lowtide):
    lowtide.configure(window=131_072, maxOutputTokens=16_384)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 4, 5_000)
        await work(agent, lowtide, 90, 900)
    assert [fold.reason for fold in heard(agent, Checkpoint)] == ["planned"]
    assert not heard(agent, Rewrite)
