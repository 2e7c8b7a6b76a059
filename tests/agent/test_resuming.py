"""A session comes back no looser than it was, in its own folder, with the settings of today."""

import json
import shutil
from pathlib import Path

import pytest
from scripted import Fail, Say, call
from work import heard

from lowtide.agent.options import Options
from lowtide.core.errors import UsageError
from lowtide.core.live import Notice
from lowtide.web.hub import Hub

pytestmark = pytest.mark.anyio
UNSTATED = {"permission_mode": None, "resume": True}


def told(agent):
    return "\n".join(notice.text for notice in heard(agent, Notice))


async def moving(question):
    return "move"


@pytest.mark.parametrize("forked", [False, True])
def test_read_only_session_stays_so_after_a_restart(lowtide, server, forked):
    lowtide("run", "--permission-mode", "read-only", "Look.")
    session = lowtide.sessions.latest()
    server.script(Say(calls=[call("write", file_path="a", content="")]))
    lowtide("run", "--session", lowtide.sessions.fork(session) if forked else session, "Write.")
    assert not (lowtide.workspace / "a").exists()


async def test_only_the_user_makes_a_session_looser(lowtide):
    async with lowtide.agent() as agent:
        await agent.submit("Go.")
    async with lowtide.agent(**UNSTATED) as agent:
        assert agent.permissions.mode == "workspace-write" and "had full access" in told(agent)
        await agent.submit("/permissions read-only")
        strict = agent.session.id
    async with lowtide.agent() as agent:
        await agent.submit(f"/resume {strict}")
        assert agent.permissions.mode == "read-only"
        await agent.submit("/new")
        assert agent.permissions.mode == "read-only"
    async with lowtide.agent(session=strict, permission_mode="workspace-write") as agent:
        assert agent.permissions.mode == "workspace-write"


async def test_session_that_logged_no_mode_may_have_been_read_only(lowtide):
    (folder := lowtide.home / "sessions" / "old").mkdir(parents=True)
    shutil.copy(Path(__file__).parents[1] / "session/format-1.jsonl", folder / "log.jsonl")
    copy = lowtide.sessions.fork("old")
    hub = Hub(Options(workspace=lowtide.workspace, permission_mode="full-access"))
    assert hub.mode_given_to(hub.watch("old")) == "read-only"
    async with lowtide.agent(session="old", here=True, permission_mode=None) as agent:
        assert agent.permissions.mode == "read-only" and "/permissions" in told(agent)
        await agent.submit("/permissions workspace-write")
    async with lowtide.agent(session="old", permission_mode=None, question=moving) as agent:
        assert agent.permissions.mode == "workspace-write" and "/permissions" not in told(agent)
        await agent.submit(f"/resume {copy}")
        assert agent.permissions.mode == "read-only"


async def test_session_of_another_folder_moves_only_when_the_user_says_so(lowtide, server):
    async with lowtide.agent() as agent:
        await agent.submit("Go.")
    session, other = agent.session.id, lowtide.workspace.rename(lowtide.folder / "renamed")
    with pytest.raises(UsageError, match="--here"):
        async with lowtide.agent(session=session, workspace=other):
            pass
    answers = ["move", "stay"]

    async def question(asked):
        return answers.pop()

    async with lowtide.agent(workspace=other, question=question) as agent:
        with pytest.raises(UsageError, match="--here"):
            await agent.submit(f"/resume {session}")
        await agent.submit(f"/resume {session}")
        await agent.submit("Go on.")
    async with lowtide.agent(session=session, workspace=other) as agent:
        assert agent.session.id == session
    assert f"The workspace is now {other}" in server.steps[-1].text


async def test_corrected_key_is_used_at_the_next_prompt_and_kept_secret(lowtide, server):
    lowtide.configure(apiKey="sk-the-wrong-key")
    server.script(Fail(401, "Bad key"))
    async with lowtide.agent() as agent:
        assert (await agent.submit("Go.")).status == "failed"
        lowtide.configure(apiKey="sk-the-corrected-key")
        await agent.submit("It is sk-the-corrected-key now.")
    assert server.steps[1].headers["authorization"] == "Bearer sk-the-corrected-key"
    assert "sk-the-corrected-key" not in lowtide.log.read_text()


@pytest.mark.parametrize(
    "rows", [{"nonsense": {}}, {"compaction-basic": {"summarizer": "modle"}, "tool-todo": False}]
)
async def test_broken_settings_leave_the_old_ones_in_use(lowtide, server, rows):
    async with lowtide.agent() as agent:
        lowtide.configure(rows)
        for _ in range(2):
            assert (await agent.submit("Go.")).status == "done"
        assert told(agent).count("the old ones stay") == 1 and "todo_write" in agent.host.tools


async def test_settings_are_not_read_again_through_a_link_that_has_changed(lowtide):
    (lowtide.folder / "mine.yml").write_text("[]")
    (link := lowtide.workspace / "patch.yml").symlink_to(lowtide.folder / "mine.yml")
    async with lowtide.agent(patches=[link]) as agent:
        link.unlink()
        link.write_text("- {id: tool-todo, disabled: true}")
        for _ in range(2):
            await agent.submit("Go.")
        assert told(agent).count("the old ones stay") == 1 and "todo_write" in agent.host.tools


async def test_changed_settings_of_a_plugin_keep_the_prefix_and_the_mode(lowtide, server):
    async with lowtide.agent() as agent:
        await agent.submit("Go.")
        lowtide.configure({"tool-bash": {"timeoutMs": 50}})
        server.script(Say(calls=[call("bash", command="sleep 30")]))
        await agent.submit("Wait.")
        assert agent.permissions.mode == "full-access"
    assert "timed out" in server.steps[-1].text
    assert server.steps[1].cached >= server.steps[0].tokens * 0.9


async def test_model_that_was_just_listed_can_be_chosen(lowtide, server):
    async with lowtide.agent() as agent:
        models = [server.model(), server.model() | {"id": "added"}]
        (lowtide.home / "config.yml").write_text(json.dumps({"models": models}))
        assert "Using added" in (await agent.submit("/model added")).text


async def test_effort_is_switched_with_its_cost_stated_and_lasts(lowtide, server):
    lowtide.configure(prices={"input": 100, "cacheRead": 10, "output": 1})
    async with lowtide.agent() as agent:
        assert "cache" not in (await agent.submit("/effort low")).text
        await agent.submit("Go.")
        said = (await agent.submit("/effort high")).text
        tokens = agent.session.view.count
        assert f"{tokens:,} tokens" in said and f"${tokens * 90 / 1e6:.2f}" in said
    async with lowtide.agent(resume=True) as agent:
        await agent.submit("Go on.")
        await agent.submit("/effort default")
        await agent.submit("And on.")
    assert [seen.effort for seen in server.steps] == ["low", "high", None]
