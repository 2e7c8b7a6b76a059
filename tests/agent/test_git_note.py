import asyncio
import subprocess

import pytest
from scripted import Hold, Say, call
from work import reached

from lowtide.agent import git_note

pytestmark = pytest.mark.anyio


@pytest.fixture
def git(lowtide, monkeypatch):
    def run(*words):
        identity = ("-c", "user.name=A", "-c", "user.email=a@example.com")
        subprocess.run(["git", *identity, *words], cwd=lowtide.workspace, check=True)

    monkeypatch.setattr(git_note, "_MOMENT", 30)
    (lowtide.workspace / "a.txt").write_text("one")
    run("init", "-qb", "tides")
    run("add", ".")
    run("commit", "-qm", "First")
    return run


@pytest.fixture
def looks(monkeypatch):
    made, real = [], git_note._Status.of
    monkeypatch.setattr(git_note._Status, "of", lambda host: made.append(real(host)) or made[-1])
    return made


async def test_model_is_told_the_branch_and_when_that_or_the_tree_changes(lowtide, server, git):
    async with lowtide.agent() as agent:
        await agent.submit("One.")
        await agent.submit("Two.")
        git("checkout", "-qb", "neaps")
        (lowtide.workspace / "new.txt").touch()
        await agent.submit("Three.")
    assert "`tides`" in server.steps[0].text and server.steps[1].text.count("was clean") == 1
    assert "`neaps`. When the user last wrote, the tree had uncommitted" in server.steps[2].text
    assert agent.session.view.envelope.tokens < 2_000


async def test_first_request_does_not_wait_for_a_large_repository(
    lowtide, server, git, looks, monkeypatch
):
    real = git_note._Status._is_dirty
    monkeypatch.setattr(git_note, "_SMALL_INDEX", 0)
    monkeypatch.setattr(git_note._Status, "_is_dirty", lambda s: hold.reached.wait(30) and real(s))
    server.script(hold := Hold(Say(calls=[call("read", file_path="a.txt")])))
    async with lowtide.agent() as agent:
        turn = asyncio.create_task(agent.submit("Go."))
        await reached(hold)
        await looks[0].dirty
        hold.release()
        await turn
    first, second = server.steps
    assert "`tides`" in first.text and "was clean" not in first.text and "was clean" in second.text


async def test_looking_runs_nothing_that_the_repository_names(lowtide, server, git):
    ran = lowtide.folder / "ran"
    git("config", "core.fsmonitor", f"touch {ran}")
    git("config", "filter.x.clean", f"touch {ran}; cat")
    (lowtide.workspace / ".gitattributes").write_text("* filter=x")
    (lowtide.workspace / "a.txt").write_text("two")
    async with lowtide.agent() as agent:
        await agent.submit("Go.")
    assert "uncommitted changes." in server.steps[0].text and not ran.exists()


async def test_for_a_waiting_prompt_git_is_asked_during_the_start(lowtide, server, git, looks):
    async with lowtide.agent(prompt_waits=True) as agent:
        assert await looks[0].dirty is False
        await agent.submit("One.")
        assert len(looks) == 1 and "was clean" in server.steps[0].text
        (lowtide.workspace / "new.txt").touch()
        await agent.submit("Two.")
    assert "uncommitted changes." in server.steps[1].text
