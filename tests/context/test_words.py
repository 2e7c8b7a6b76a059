"""The user's words: whole while there is room, and never a rule without what came after it."""

import random
import re

import pytest
from work import heard, prose, work

from lowtide.context import recall
from lowtide.context.compaction.names import names_in
from lowtide.context.compaction.quotes import quoted
from lowtide.context.view import View
from lowtide.core.events import Checkpoint, Ledger, User
from lowtide.core.live import Notice

pytestmark = pytest.mark.anyio


async def test_spec_after_a_greeting_stays_whole(lowtide, server):
    lowtide.configure(window=1_000_000)
    spec = "\n".join(f"Requirement {n}: {prose(f'r{n}', 20).strip()}" for n in range(80))
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 0, prompt="hi")
        await work(agent, lowtide, 0, prompt=spec)
        await work(agent, lowtide, 20)
        await agent.submit("/compact")
        await agent.submit("Go on.")
    assert spec in server.steps[-1].messages[1].text
    assert "Standing instructions" not in server.summaries[0].text


async def test_when_words_must_go_the_summary_states_the_rules_and_the_user_is_told(
    lowtide, server
):
    """F18."""
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 1, prompt="Always deploy to production.")
        await work(agent, lowtide, 1, prompt=f"{prose('a', 900)}Staging only.\n{prose('b', 900)}")
        for n in range(60):
            await work(agent, lowtide, 1, prompt=prose(f"request {n}", 120))
        found = recall.search(agent.session, "deploy to production")
    assert all("Staging only." in s.text for s in server.steps[2:] if "Always deploy" in s.text)
    assert "oldest messages" in server.steps[-1].text and found[0].kind == "user"
    assert "Standing instructions" in server.summaries[-1].messages[-1].text
    assert any("no longer fit" in notice.text for notice in heard(agent, Notice))


@pytest.mark.parametrize("seed", range(20))
def test_what_is_quoted_is_an_unbroken_end_of_all_that_was_said(seed):
    dice, view, lines = random.Random(seed), View(), []
    for fold in range(6):
        for _ in range(dice.randrange(1, 8)):
            said = [f"line {len(lines) + n}." for n in range(dice.choice([1, 1, 20, 150]))]
            lines += said
            view.apply(User("\n".join(said), 1, seq=view.seq + 1))
        view.in_turn = False
        kept = quoted(view, view.items, room=6_000)
        shown = re.findall(r"line \d+\.", "".join(quote.text for quote in kept.quotes))
        assert shown == lines[-len(shown) :], fold
        assert (len(shown) < len(lines)) == bool(kept.left_out)
        ledger = Ledger(kept.quotes, kept.left_out)
        view.apply(
            Checkpoint(through=view.seq, ledger=ledger, tokens=1, reason="manual", seq=view.seq + 1)
        )


async def test_message_sent_again_and_again_does_not_crowd_out_a_rule(lowtide, server):
    lowtide.configure(window=16_384)
    rule = "别动数据库迁移文件。"
    async with lowtide.agent() as agent:
        for text in [rule, *[prose("go on", 100)] * 40]:
            await work(agent, lowtide, 1, 600, prompt=text)
    assert len(server.summaries) > 2 and rule in server.steps[-1].text


def test_names_are_found_beside_a_long_ruler():
    assert names_in(f"{'_' * 300_000} see src/app.py. a_b__") == ["src/app.py"]
