"""A summary is written while the work goes on, and survives whatever happens meanwhile."""

import asyncio

import pytest
from scripted import SUMMARY, Hold, Say
from work import heard, reached, reads, work

from lowtide.context.compaction.commit import StalePlan, commit
from lowtide.context.compaction.plan import prepare
from lowtide.context.extension import Fold
from lowtide.context.view import View
from lowtide.core.errors import StorageError
from lowtide.core.events import Attempt, Checkpoint, Summarising, User
from lowtide.store import log

pytestmark = pytest.mark.anyio

EAGER = {"context-planner": {"minContextTokens": 30_000, "patience": 0.001}}


@pytest.fixture
def held(lowtide, server):
    """A planned fold's summary, which comes only when it is released."""
    lowtide.configure(EAGER, window=1_000_000)
    server.summary = [hold := Hold(SUMMARY), SUMMARY]
    yield hold
    hold.release()


async def until_a_summary_is_asked_for(agent, lowtide, held):
    await work(agent, lowtide, 28, 1500)
    await reached(held)


async def test_steps_made_meanwhile_become_the_tail(lowtide, server, held):
    async with lowtide.agent(in_step=False) as agent:
        await until_a_summary_is_asked_for(agent, lowtide, held)
        await work(agent, lowtide, 6, 1500, prompt="Meanwhile.")
        assert not heard(agent, Checkpoint)
        before = server.steps[-1].messages
        held.release()
        await agent.engine.compactor.settle()
        await agent.submit("And now.")
    (checkpoint,), after = heard(agent, Checkpoint), server.steps[-1].messages
    unseen = before[len(server.summaries[0].messages) - 1 :]
    assert after[2:-2][-len(unseen) :] == unseen and len(after) < len(before)
    assert SUMMARY in after[1].text and checkpoint.waited is None and len(server.summaries) == 1


async def test_under_pressure_it_starts_early_and_waits_only_when_nothing_fits(lowtide, server):
    server.summary = hold = Hold(SUMMARY)
    async with lowtide.agent(in_step=False) as agent:
        budget = agent.engine.budget

        def step(read):
            def answer(seen):
                if seen.tokens + 1_200 > budget.limit:
                    hold.release()
                return read

            return answer

        server.script(*map(step, reads(lowtide, 30)))
        assert (await agent.submit("Read.")).status == "done"
    (checkpoint,) = heard(agent, Checkpoint)
    assert server.summaries[0].tokens < budget.trigger - 2_000 < checkpoint.before
    assert max(seen.tokens for seen in server.steps) > budget.trigger and not server.overflows


async def test_finished_summary_outlives_the_process(lowtide, server, held):
    async with lowtide.agent(in_step=False) as agent:
        await until_a_summary_is_asked_for(agent, lowtide, held)
        held.release()
    async with lowtide.agent(resume=True) as agent:
        await agent.submit("Go on.")
    assert SUMMARY in server.steps[-1].text and len(server.summaries) == 1


async def test_summary_given_up_at_exit_is_booked_and_asked_for_again(
    lowtide, server, held, monkeypatch
):
    monkeypatch.setattr("lowtide.agent.routing._SUMMARY_GRACE", 0)
    async with lowtide.agent(in_step=False) as agent:
        await until_a_summary_is_asked_for(agent, lowtide, held)
    (attempt,) = lowtide.events(Attempt)
    assert attempt.error and 0 < attempt.cost < 0.001
    async with lowtide.agent(resume=True) as agent:
        await work(agent, lowtide, 1)
        await agent.engine.compactor.settle()
        await agent.submit("Go on.")
    assert SUMMARY in server.steps[-1].text


async def test_crash_in_the_middle_does_not_hold_up_the_next_summary(lowtide, server):
    lowtide.configure(EAGER, window=1_000_000)
    async with lowtide.agent(in_step=False) as agent:
        await agent.submit("Hello.")
        agent.session.append(Summarising(until=agent.session.clock() + 600))
    async with lowtide.agent(resume=True) as agent:
        await work(agent, lowtide, 28, 1500)
    assert server.summaries


async def test_switch_of_model_keeps_the_summary(lowtide, server, held):
    lowtide.configure(EAGER, models=[server.model(), server.model(id="other")])
    async with lowtide.agent(in_step=False) as agent:
        await until_a_summary_is_asked_for(agent, lowtide, held)
        await agent.submit("/model other")
        await work(agent, lowtide, 2)
        held.release()
        await agent.engine.compactor.settle()
        await agent.submit("Go on.")
    assert SUMMARY in server.steps[-1].text and len(server.summaries) == 1


async def test_summary_of_what_was_taken_back_is_never_committed(lowtide, server, held):
    async with lowtide.agent(in_step=False) as agent:
        await agent.submit("Hello.")
        await until_a_summary_is_asked_for(agent, lowtide, held)
        agent.engine.rewind(heard(agent, User)[-1].seq - 1)
        held.release()
        await agent.engine.compactor.settle()
        await agent.submit("Something else.")
    assert not heard(agent, Checkpoint) and not agent.engine.compactor.busy


async def test_prepare_changes_nothing_and_commit_refuses_a_stale_plan(lowtide):
    async with lowtide.agent(in_step=False) as agent:
        await work(agent, lowtide, 10)
        view, budget, seq = agent.engine.view, agent.engine.budget, agent.engine.view.seq
        plan = prepare(view, Fold(keep=500, why="a test"), budget, cached=True)
        summary = plan.summary("All is well.", "plugin", of=plan.span)
        assert commit(view, summary, budget, None).summary == "All is well." and view.seq == seq
        await agent.submit("/compact")
        with pytest.raises(StalePlan):
            commit(view, summary, budget, None)


@pytest.mark.parametrize("thinking", ["<think>\nPlan it.\n</think>\n\n", "Plan it.\n</think>\n"])
async def test_inline_thinking_is_no_part_of_a_summary(lowtide, server, thinking):
    server.summary = [Say(f"<think>{SUMMARY}</think>"), thinking + SUMMARY]
    async with lowtide.agent(in_step=False) as agent:
        await work(agent, lowtide, 10)
        await agent.submit("/compact")
    assert heard(agent, Checkpoint)[0].summary == SUMMARY and len(server.summaries) == 2


async def test_compact_takes_the_summary_that_is_under_way(lowtide, server, held):
    async with lowtide.agent(in_step=False) as agent:
        await until_a_summary_is_asked_for(agent, lowtide, held)
        await agent.submit("/effort high")
        asyncio.get_running_loop().call_later(0.05, held.release)
        await agent.submit("/compact")
    assert len(heard(agent, Checkpoint)) == len(server.summaries) == 1


async def test_failure_of_a_model_that_was_left_pauses_nothing(lowtide, server, held):
    lowtide.configure(EAGER, models=[server.model(), server.model(id="other")])
    async with lowtide.agent(in_step=False) as agent:
        await until_a_summary_is_asked_for(agent, lowtide, held)
        await agent.submit("/model other")
        server.summary = lambda seen: SUMMARY if seen.model == "other" else ""
        held.then = ""
        held.release()
        await agent.engine.compactor.settle()
        assert heard(agent, Attempt) and not agent.engine.view.breaker.failures


async def test_early_summary_does_not_wait_for_a_trigger_that_has_moved(lowtide, server):
    large = server.model(id="large", contextWindow=1_000_000)
    lowtide.configure(models=[server.model(), large])
    async with lowtide.agent() as agent:
        while not agent.engine.view.summary:
            await work(agent, lowtide, 2)
            await agent.engine.compactor.settle()
        assert not heard(agent, Checkpoint)
        server.window = 1_000_000
        await agent.submit("/model large")
        await agent.submit("Go on.")
        assert not agent.engine.compactor.busy and SUMMARY in server.steps[-1].text


async def test_summary_of_what_was_taken_back_is_given_up(lowtide, server, held):
    async with lowtide.agent(in_step=False) as agent:
        await agent.submit("Hello.")
        await until_a_summary_is_asked_for(agent, lowtide, held)
        await agent.submit("/undo")
        await agent.submit("Something else.")
        assert not agent.engine.compactor.busy


async def test_summary_that_met_a_full_disk_is_logged_later(lowtide, server, held, monkeypatch):
    def full(*_):
        raise StorageError("The disk is full.")

    async with lowtide.agent(in_step=False) as agent:
        await until_a_summary_is_asked_for(agent, lowtide, held)
        with monkeypatch.context() as patch:
            patch.setattr(log.Writer, "append", full)
            held.release()
            await asyncio.wait([agent.engine.compactor.pending])
        await agent.submit("Go on.")
    assert SUMMARY in server.steps[-1].text and len(lowtide.events(Attempt)) == 1


async def test_any_fault_in_a_summary_is_a_failed_summary(lowtide, server, held, monkeypatch):
    monkeypatch.setattr("lowtide.context.compaction.summary._fault_in", lambda *_: 1 / 0)
    held.release()
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 28, 1500)
        assert agent.engine.view.breaker.failures == 1 and not agent.engine.compactor.busy


def test_renewed_lease_is_no_new_summary():
    leases = [Summarising(time=at, until=at + 10) for at in (0, 3, 6, 60)]
    assert View.of(leases).summaries_begun == 2
