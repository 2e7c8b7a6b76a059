"""A window shrinks only on strong evidence, and never for good."""

import asyncio
import random
import re

import pytest
from scripted import Fail, Say
from work import a_read, heard, prose, reads, work

from lowtide.context.engine import Engine
from lowtide.context.intake import Output
from lowtide.context.journal import MemoryJournal
from lowtide.context.recall import text_of
from lowtide.context.settings import ContextSettings
from lowtide.core.events import Breaker, Call, Checkpoint, Image, Limit, Reply, Route, TurnEnd
from lowtide.core.prices import Usage

pytestmark = pytest.mark.anyio

WINDOW = 1_000_000
KINDS = {
    "prose": lambda dice, n: prose(f"p{dice.random()}", n),
    "dots": lambda dice, n: "." * n,
    "rulers": lambda dice, n: f"{'=' * 79}\n" * (n // 20 + 1),
    "one word": lambda dice, n: "ok " * n,
    "blanks": lambda dice, n: " \n" * n,
    "chinese": lambda dice, n: "".join(dice.choices("潮水退去之后石头都在那里", k=n)),
    "numbers": lambda dice, n: " ".join(str(dice.randrange(999)) for _ in range(n // 2)),
}


def tokenizer(dice):
    """From a large vocabulary that swallows runs and pairs of Han characters, to a tiny one."""
    word, run, han = dice.choice([2, 4, 12]), dice.choice([1, 8, 64]), dice.choice([1, 2])
    piece = re.compile(rf" ?[A-Za-z]{{1,{word}}}| ?\d{{1,3}}|[一-鿿]{{1,{han}}}|\W{{1,{run}}}|.")
    return lambda text: len(piece.findall(text))


def lowest_window(seed, report, kinds=tuple(KINDS), turns=4):
    """Play a random session. `report` turns the true counts so far into the usage."""
    dice = random.Random(seed)
    count, picture = tokenizer(dice), dice.choice([85, 258, 1_500])
    forgets_reasoning = dice.random() < 0.5
    journal = MemoryJournal(lambda: 1.0)
    engine = Engine(journal, ContextSettings(planner=None), Route("m", WINDOW, 8_000), None)
    engine.begin(prose("rules", dice.choice([1_200, 6_000])), [])
    true, thought, counts = count(journal.view.envelope.system), 0, []

    def something():
        return KINDS[dice.choice(kinds)](dice, dice.choice([10, 300, 900, 3_000]))

    async def play():
        nonlocal true, thought
        for _ in range(turns):
            true += count(engine.intake().prompt(something()).text)
            if forgets_reasoning:
                true, thought = true - thought, 0
            for _ in range(dice.randrange(8)):
                await engine.prepare()
                counts.append(true)
                reply = Reply(reasoning=something(), calls=[Call("", "look", "{}")])
                reply.usage = Usage(report(counts), count(text_of(reply)))
                reply = engine.record(reply)
                true, thought = true + count(text_of(reply)), thought + count(reply.reasoning)
                images = [Image("a.png", "image/png", 9, 6_900)] * dice.choice([0, 0, 2])
                output, intake = Output(something(), images=images), engine.intake(1)
                true += count(intake.result(reply.calls[0], output, intake.limit).text)
                true += picture * len(images)
            journal.append(TurnEnd("done"))

    asyncio.run(play())
    return min((e.window for e in journal.events() if isinstance(e, Limit)), default=WINDOW)


REPORTS = {
    "honest": lambda counts: counts[-1],
    "constant": lambda counts: 4_000,
    "uncached only": lambda counts: max(1, counts[-1] - sum(counts[-2:-1])),
    "uncached, in blocks": lambda counts: max(1, counts[-1] - sum(counts[-2:-1]) // 1024 * 1024),
}


@pytest.mark.parametrize("kind", REPORTS)
def test_server_that_reads_everything_never_has_its_window_lowered(kind):
    assert {lowest_window(seed, REPORTS[kind]) for seed in range(25)} == {WINDOW}


@pytest.mark.parametrize("seed", range(8))
def test_server_that_drops_whole_messages_is_found_out(seed):
    def what_fits(counts):
        return counts[-1] if counts[-1] < 24_000 else 24_000 - counts[-1] % 3_000

    assert 21_000 <= lowest_window(seed, what_fits, kinds=["prose"], turns=20) <= 24_000


async def test_refusal_that_a_fold_happens_to_cure_teaches_no_window(lowtide, server):
    lowtide.configure(window=WINDOW)
    pending = reads(lowtide, 12)
    spoilt = pending[0].calls[0].args["file_path"]

    def answer(seen):
        if len(pending) < 2 and f"{spoilt} line 9 " in seen.text:
            return Fail(400, "E1042")
        return pending.pop(0) if pending else "Done."

    server.fallback = answer
    async with lowtide.agent() as agent:
        assert (await agent.submit("Read.")).status == "done"
        assert heard(agent, Checkpoint) and agent.engine.budget.window == WINDOW


async def test_learnt_window_is_tried_again_later_and_can_be_cleared(lowtide, server):
    lowtide.configure(contextWindow=131_072, maxOutputTokens=4096)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 25, 1500)
        assert agent.engine.budget.window == 32_768
        real = agent.session.clock
        agent.session.clock = lambda: real() + 3_700
        assert agent.engine.budget.window == 131_072
        await work(agent, lowtide, 25, 1500)
        assert "/context reset" in (await agent.submit("/context")).text
        await agent.submit("/context reset")
        assert agent.engine.budget.window == 131_072


async def test_learnt_window_never_leaves_a_session_without_room(lowtide, server):
    lowtide.configure(window=WINDOW)
    (lowtide.workspace / "AGENTS.md").write_text(prose("rule", 5_000))
    async with lowtide.agent() as agent:
        await agent.submit("Hello.")
        agent.session.append(Limit("scripted", 4_000, until=agent.session.clock() + 999))
    async with lowtide.agent(resume=True) as agent:
        assert (await agent.submit("Again.")).status == "done"


async def test_clock_set_back_does_not_pause_summaries(lowtide, server):
    async with lowtide.agent() as agent:
        real = agent.session.clock
        agent.session.append(Breaker(1, until=real() + 30))
        agent.session.clock = lambda: real() - 86_400
        await work(agent, lowtide, 30)
    assert server.summaries


async def test_undone_fold_brings_back_no_id_that_is_in_use(lowtide, server):
    def steps(count):
        server.script(*(Say(calls=[a_read(lowtide, 1000)]) for _ in range(count)))
        for step in server._script:
            step.calls[0].id = "call_0"

    async with lowtide.agent() as agent:
        steps(10)
        await agent.submit("One.")
        await agent.submit("/compact")
        steps(2)
        await agent.submit("Two.")
        await agent.submit("/undo-compact")
        await agent.submit("Three.")
    ids = [m["tool_call_id"] for m in server.steps[-1].body["messages"] if m["role"] == "tool"]
    assert len(ids) == len(set(ids)) == 12
