"""Going back to an earlier context, and forward again."""

import pytest
from work import heard, work

from lowtide.context.view import View
from lowtide.core.events import Checkpoint, ModeSet, State, User

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("steps", [2, 40])
async def test_rewind_restores_the_prefix_and_can_be_taken_back(lowtide, server, steps):
    async with lowtide.agent() as agent:
        engine = agent.engine
        await work(agent, lowtide, 3, prompt="First.")
        before = server.steps[-1].messages
        await work(agent, lowtide, steps, prompt="Second.")
        assert bool(heard(agent, Checkpoint)) == (steps == 40)
        after = server.steps[-1].messages
        rewind = engine.rewind(heard(agent, User)[-1].seq - 1)
        await agent.submit("Third.")
        assert server.steps[-1].messages[: len(before)] == before
        assert "Second." not in server.steps[-1].text
        engine.rewind(rewind.seq - 1)
        await agent.submit("Fourth.")
        assert server.steps[-1].messages[: len(after)] == after
        assert View.of(lowtide.events()) == engine.view and not server.violations


async def test_pins_mode_and_state_outlast_a_rewind(lowtide, server):
    async with lowtide.agent() as agent:
        await agent.submit("First.")
        await agent.submit("/pin Indent with tabs")
        agent.session.append(ModeSet("read-only"))
        agent.session.append(State("count", {"so far": 2}))
        agent.engine.rewind(heard(agent, User)[0].seq - 1)
        view = agent.engine.view
        assert (view.mode, view.state["count"]) == ("read-only", {"so far": 2})
        await agent.submit("Second.")
    assert "Indent with tabs" in server.steps[-1].text and "First." not in server.steps[-1].text


async def test_redo_of_one_undo_leaves_the_other_out_of_a_search(lowtide, server):
    async with lowtide.agent() as agent:
        for text in ("Use apples.", "Use pears.", "/undo", "/undo", "/redo"):
            await agent.submit(text)
        found = (await agent.submit("/recall Use")).text
    assert "apples" in found and "pears" not in found


async def test_model_still_knows_its_folder_and_mode_after_an_undo(lowtide, server, tmp_path):
    async with lowtide.agent() as agent:
        await agent.submit("First.")
    (moved := tmp_path / "moved").mkdir()
    async with lowtide.agent(session=agent.session.id, workspace=moved, here=True) as agent:
        for text in ("/permissions read-only", "/undo", "Second."):
            await agent.submit(text)
    told = "".join(message.text for message in server.steps[-1].messages[1:])
    assert "read-only" in told
    assert str(moved) in told
