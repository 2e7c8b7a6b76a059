"""Undo takes back the agent's work, and neither the user's nor the only copy of anything."""

import os
import time

import pytest
from scripted import Say, call

from lowtide.core.errors import LowtideError
from lowtide.tools.undo.disk import Disk


def bash(command, **more):
    return Say(calls=[call("bash", command=command, **more)])


def between_ticks(change):
    """The file system's clock moves in ticks."""
    time.sleep(0.025)
    change()
    time.sleep(0.025)


def meanwhile(change, then):
    """A step during which the user does something."""
    return lambda seen: between_ticks(change) or then


@pytest.fixture
def bench(bench):
    return bench.open(permission_mode="full-access")


@pytest.mark.parametrize("while_", ["a subagent thinks", "an approval waits", "the model thinks"])
def test_a_save_made_while_no_command_runs_survives(bench, while_):
    path = bench.put("notes", "old\n")

    def save():
        path.write_text("user\n")

    async def allow(approval):
        between_ticks(save)
        return "once"

    if while_ == "a subagent thinks":
        delegate = Say(calls=[call("subagent", prompt="Make a.")])
        bench.say("Go.", delegate, bash("touch a"), meanwhile(save, "Made."), "Done.")
    elif while_ == "an approval waits":
        bench.open().agent.host.permissions.ask = allow
        bench.say("Go.", bash("true", unsandboxed=True), bash("touch a", unsandboxed=True), "Done.")
    else:  # and a formatter, say, then rewrites the file
        bench.say("Go.", bash("touch a"), meanwhile(save, bash("sed -i s/x/y/ n*")), "Done.")
    assert "Removed 1 file: a" in bench.say("/undo").text
    assert path.read_text() == "user\n"


def test_a_folder_that_the_user_moves_in_stays(bench):
    bench.put("../outside/photos/2026/a.jpg", "the only copy")

    def move_in():
        (bench.outside / "photos").rename(bench.workspace / "photos")

    time.sleep(0.011)
    bench.say("Go.", bash("touch a"), meanwhile(move_in, "Done."))
    assert "Removed 1 file: a" in bench.say("/undo").text
    assert (bench.workspace / "photos/2026/a.jpg").exists()


@pytest.mark.parametrize("source", ["data/deep/x", "../outside/x"])
def test_the_only_copy_of_a_file_that_a_command_moved_in_stays(bench, source):
    bench.put(".gitignore", "data/\n")
    bench.put("replaced", "old")
    for name in (source, f"{source}2"):
        os.utime(bench.put(name, f"the only {name}"), (1e9, 1e9))
    bench.say("Go.", bash(f"mv {source} new; mv {source}2 replaced"), "Done.")
    bench.say("/undo")
    assert (bench.workspace / "new").read_text() == f"the only {source}"
    assert (bench.workspace / "replaced").read_text() == f"the only {source}2"


@pytest.mark.parametrize("more", ["", "; echo more >> README"])
def test_a_change_of_case_is_undone_where_case_is_ignored(bench, monkeypatch, more):
    """As on macOS, either spelling finds the file."""

    def ignoring_case(method):
        def found(disk, name):
            listed = (path.name for path in bench.workspace.iterdir())
            return method(disk, next((n for n in listed if n.lower() == name.lower()), name))

        return found

    for method in ("keep", "stat"):
        monkeypatch.setattr(Disk, method, ignoring_case(getattr(Disk, method)))
    path = bench.put("readme", "old")
    bench.say("Go.", bash(f"mv readme README{more}"), "Done.")
    bench.say("/undo")
    assert [*bench.workspace.iterdir()] == [path] and path.read_text() == "old"
    bench.say("/redo")
    assert [path.name for path in bench.workspace.iterdir()] == ["README"]


def test_an_undo_that_was_cut_short_can_be_finished_and_taken_back(bench, monkeypatch):
    def put_one(disk, wanted, put=Disk.put):
        put(disk, {"a": wanted["a"]})
        raise RuntimeError("killed")

    a, b = bench.put("a", "old\n"), bench.put("b", "old\n")
    bench.say("Go.", bash("echo agent | tee a b"), "Done.")
    a.write_text("user\n")
    with monkeypatch.context() as patch, pytest.raises(LowtideError, match="killed"):
        patch.setattr(Disk, "put", put_one)
        bench.say("/undo force")
    assert "Restored 2 files" in bench.open(resume=True).say("/undo").text
    bench.say("/redo")
    assert (a.read_text(), b.read_text()) == ("user\n", "agent\n")


@pytest.mark.parametrize("elsewhere", [False, True])
def test_what_the_user_does_after_a_crash_survives(bench, elsewhere):
    async def killed():
        """The turn's end records nothing."""

    bench.agent.host._listeners["turn_end"][:] = [killed]
    bench.put("notes", "old\n")
    bench.say("Go.", bash("touch a"), "Done.")
    session = bench.agent.session.id
    folder = bench.outside if elsewhere else bench.workspace
    between_ticks(lambda: (folder / "mine").write_text("user\n"))
    bench.open(session=session, workspace=folder, here=True).say("/pin Be brief.")
    bench.open(session=session, workspace=folder, here=True).say("/undo")
    assert {path.name for path in folder.iterdir()} - {"notes"} == {"mine"}
    assert not (bench.outside / "notes").exists()


def test_a_commit_from_a_subfolder_is_said_to_stand(bench):
    commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m One"
    bench.say("Go.", bash(f"git init -q && {commit} && mkdir inner"), "Done.")
    bench.open(workspace=bench.workspace / "inner", permission_mode="full-access")
    bench.say("Go.", bash(commit), "Done.")
    assert "Commits and checkouts stand" in bench.say("/undo").text


def test_what_a_command_did_before_a_kill_is_undone(lowtide, server):
    (path := lowtide.workspace / "a").write_text("old")
    server.script(bash("sleep 0.25; echo new > a; kill -9 $PPID"))
    lowtide.run("Go.", status=-9)
    assert "Restored 1 file: a" in lowtide.run("/undo", "--continue").stdout
    assert path.read_text() == "old"


def test_a_submodules_link_comes_back_and_a_lost_cache_of_the_users_is_named(bench):
    link = bench.put("lib/.git", "gitdir: ../.git/modules/lib\n")
    bench.put(".gitignore", "*_cache/\n")
    for name in ("model_cache/x", ".ruff_cache/x"):
        bench.put(name, "")
    bench.say("Go.", bash("rm -r lib model_cache .ruff_cache"), "Done.")
    assert "not covered by snapshots: model_cache/\n" in bench.say("/undo").text
    assert link.read_text() == "gitdir: ../.git/modules/lib\n"
