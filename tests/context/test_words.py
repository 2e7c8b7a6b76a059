"""The user's rules, wherever they stand and however they are worded."""

import pytest
from work import prose, work

from lowtide.context import recall
from lowtide.context.names import names_in

pytestmark = pytest.mark.anyio


def chinese(start, lines):
    """Unlike sentences that hold 别 without being rules."""
    return "".join(
        f"日志级别是{chr(0x4E00 + n)}类，识别完成。" for n in range(start, start + lines)
    )


def log(start, lines):
    return "".join(f"worker {n}: the lock must be held\n" for n in range(start, start + lines))


@pytest.mark.parametrize("filler", [chinese, log])
@pytest.mark.parametrize("lines", [150, 1500], ids=["inline", "spilled"])
async def test_rule_inside_a_paste_of_lookalikes_survives(lowtide, server, filler, lines):
    rule = "别动数据库迁移文件。"
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 0, prompt="Hello.")
        await work(agent, lowtide, 0, prompt=filler(0, lines) + rule + filler(lines, lines))
        await work(agent, lowtide, 30)
    assert server.summaries
    assert all(rule in seen.text for seen in server.steps[1:])


async def test_opening_brief_stays_whole_while_there_is_room(lowtide, server):
    brief = prose("brief", 1800)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 0, prompt=brief)
        await work(agent, lowtide, 30)
    assert server.summaries and brief in server.steps[-1].text


async def test_rules_outlast_fifty_folds_and_recall_finds_their_originals(lowtide, server):
    lowtide.configure(window=16_384)
    plain, late = "Tabs for indentation, please.", "Never touch the vendor folder."
    prompts = ["Hello.", plain, *["Go on, and don't stop until the tests pass."] * 60, late]
    prompts += [prose(f"request {n}", 100) for n in range(50)]
    async with lowtide.agent() as agent:
        for n, text in enumerate(prompts):
            await work(agent, lowtide, n > 62, 600, prompt=text)
            if n > 62:
                await agent.submit("/compact")
        found = recall.search(agent.session, "vendor folder")
    assert len(server.summaries) >= 45
    assert plain in server.steps[-1].text and late in server.steps[-1].text
    assert found[0].kind == "user"


def test_names_are_found_beside_a_long_ruler():
    assert names_in(f"{'_' * 300_000} see src/app.py. a_b__") == ["src/app.py"]
