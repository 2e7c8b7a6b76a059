"""/undo, /rewind, /redo and /diff, on real files."""

import asyncio
import os
import random
import shutil
import stat
import subprocess
import threading
import time

import pytest
from scripted import Say, call

from lowtide.agent.narration import narrate
from lowtide.core.errors import StorageError, UsageError
from lowtide.core.events import FilesChanged, User
from lowtide.plugins import Tool
from lowtide.tools.undo.snapshot import Camera


@pytest.fixture
def bench(bench):
    return bench.open(permission_mode="full-access")


def state(root):
    """Every path with its kind, mode and bytes."""
    found = {}
    for path in root.rglob("*"):
        mode = path.lstat().st_mode
        target = path.is_symlink() and os.readlink(path)  # noqa: PTH115 - Path's would tidy it
        content = target or (path.is_file() and path.read_bytes())
        found[path.relative_to(root)] = (stat.filemode(mode), content)
    return found


def names(folder):
    return [path.name for path in folder.iterdir()]


def turn(bench, prompt, command):
    bench.say(prompt, Say(calls=[call("bash", command=command)]), "Done.")


def changed_line(bench):
    return narrate(next(e for e in reversed(bench.events) if isinstance(e, FilesChanged)))


def answering(*answers):
    left = list(answers)

    async def question(asked):
        assert left[0] in [choice.value for choice in asked.choices]
        return left.pop(0)

    return question


def stir(root, rng):
    """A few random changes, of every kind that a command can make."""
    names = ["a", "b.txt", "潮 汐", os.fsdecode("票价".encode("gbk")), 'new\nline"', "-x", ":(x)"]
    for _ in range(rng.randrange(3, 9)):
        paths = sorted(root.rglob("*"))
        folders = [root, *(path for path in paths if path.is_dir() and not path.is_symlink())]
        path, action = rng.choice(folders) / rng.choice(names), rng.randrange(8)
        if action == 0 and paths and not (chosen := rng.choice(paths)).is_symlink():
            chosen.chmod(rng.choice([0o700, 0o750, 0o755] if chosen.is_dir() else [0o600, 0o4755]))
            continue
        if action == 1 and path.is_file() and not path.is_symlink():
            found = path.stat()  # the same size and time, and other bytes
            path.write_bytes(rng.randbytes(found.st_size))
            os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if action == 2:
            path.mkdir()
        elif action == 3:
            path.symlink_to(rng.choice(["missing/", "../nowhere"]))
        elif action == 4 and (movable := [p for p in root.iterdir() if p not in path.parents]):
            rng.choice(sorted(movable)).rename(path)
        elif action > 4:
            path.write_bytes(rng.choice([b"", b"a\r\nb\n", rng.randbytes(rng.randrange(300))]))


@pytest.mark.parametrize("seed", range(4))
def test_random_changes_are_undone_and_redone_byte_for_byte(bench, seed):
    rng, root = random.Random(seed), bench.workspace

    async def run(given, call):
        stir(root, rng)
        return "Stirred."

    tool = Tool("stir", "Changes files.", {"type": "object"}, run)
    bench.open(permission_mode="full-access", plugins=[lambda host: host.add_tool(tool)])
    for _ in range(5):
        stir(root, rng)
    states = [state(root)]
    for number in range(4):
        write = call("write", file_path=f"made/{number}/x.txt", content="x")
        bench.calls(*rng.sample([write, call("stir"), call("stir")], k=rng.randrange(1, 4)))
        states.append(state(root))
    bench.open(resume=True)
    for expected in states[-2::-1]:
        bench.say("/undo")
        assert state(root) == expected
    for expected in states[1:]:
        bench.say("/redo")
        assert state(root) == expected
    second = [event for event in bench.events if isinstance(event, User)][1]
    bench.say(f"/rewind @{second.seq}")
    assert state(root) == states[1]


def test_undo_takes_back_files_and_conversation_and_keeps_the_prefix(bench):
    path = bench.put("a.py", "one\n")
    bench.say("First.", "Fine.")
    turn(bench, "Break it.", "echo two >> a.py; echo new > b.py")
    assert changed_line(bench) == "Changed 2 files (+2 −0): a.py, b.py"
    before = bench.server.steps[-2].body["messages"]
    assert bench.say("/undo").text.split("\n") == [
        "Back to before “Break it.”.",
        "Restored 1 file: a.py",
        "Removed 1 file: b.py",
        "/redo takes this back.",
    ]
    assert [*bench.workspace.iterdir()] == [path] and path.read_text() == "one\n"
    bench.say("Do it well.", "Done.")
    after = bench.server.steps[-1].body["messages"]
    assert after[:-1] == before[:-1] and after[-1]["content"] == "Do it well."
    with pytest.raises(UsageError, match="/redo files"):
        bench.say("/redo")
    bench.say("/redo files")
    assert path.read_text() == "one\ntwo\n"


def test_rewind_goes_back_across_a_fold_and_returns_the_prompt(bench):
    turn(bench, "First.", "echo 1 > a")
    turn(bench, "Second.", "echo 2 > a")
    before = bench.server.steps[-2].body["messages"]
    bench.compact()
    assert "  2  Second.  1 file (+1 −1): a" in bench.say("/rewind").text
    bench.open(resume=True, question=answering("2", "both"))
    assert bench.say("/rewind").prefill == "Second."
    assert (bench.workspace / "a").read_text() == "1\n"
    bench.say("Second.", "Done.")
    assert bench.server.steps[-1].body["messages"][: len(before) - 1] == before[:-1]


@pytest.mark.parametrize("part", ["files", "conversation"])
def test_one_part_can_go_back_alone_and_the_model_is_told(bench, part):
    path = bench.put("tide.txt", "old\n")
    turn(bench, "Change it.", "echo new > t*")
    bench.say(f"/rewind 1 {part}")
    assert path.read_text() == ("old\n" if part == "files" else "new\n")
    bench.say("And now?", "Done.")
    sent = str(bench.server.steps[-1].body["messages"])
    assert "tide.txt" in sent and ("echo new" in sent) == (part == "files")


def test_the_users_own_changes_survive(bench):
    mine, shared, theirs = (bench.put(name, "old\n") for name in ("mine", "shared", "theirs"))
    turn(bench, "Go.", "echo agent | tee shared theirs; mkdir made; touch made/a")
    for path in (mine, shared, bench.workspace / "made/b"):
        path.write_text("user\n")
    assert "someone else changed them: shared" in bench.say("/undo").text
    assert [path.read_text() for path in (mine, shared, theirs)] == ["user\n", "user\n", "old\n"]
    assert names(bench.workspace / "made") == ["b"]
    bench.say("/redo")
    bench.open(resume=True, question=answering("cancel", "force"))
    assert "Nothing was changed" in bench.say("/undo").text and theirs.read_text() == "agent\n"
    bench.say("/undo")
    assert shared.read_text() == "old\n"
    bench.say("/redo")
    assert shared.read_text() == "user\n"


def test_what_the_user_saves_between_turns_or_steps_survives(bench):
    between_turns, between_steps = bench.put("a", "old\n"), bench.put("b", "old\n")
    turn(bench, "One.", "echo 1 >> a")
    between_turns.write_text("user\n")

    def while_the_model_thinks(seen):
        time.sleep(0.011)  # past a tick of the file system's clock
        between_steps.write_text("user\n")
        return "Done."

    bench.say("Two.", Say(calls=[call("bash", command="echo 2 >> a")]), while_the_model_thinks)
    assert "someone else changed them: a, b" in bench.say("/rewind 1").text
    assert (between_turns.read_text(), between_steps.read_text()) == ("user\n2\n", "user\n")


def test_what_the_user_saves_between_two_edits_survives(bench):
    path = bench.put("a", "one two\n")

    def edit(word):
        return call("edit", file_path="a", old_string=word, new_string=word.upper())

    def user_saves(seen):
        time.sleep(0.011)  # past a tick of the file system's clock, on either side
        path.write_text("ONE two user\n")
        time.sleep(0.011)
        return Say(calls=[call("read", file_path="a"), edit("two")])

    bench.say("Go.", Say(calls=[edit("one")]), user_saves, "Done.")
    assert "someone else changed them: a" in bench.say("/undo").text
    assert path.read_text() == "ONE TWO user\n"


def test_the_users_repository_is_never_touched_and_its_settings_never_run(bench):
    def git(*arguments):
        subprocess.run(["git", *arguments], cwd=bench.workspace, check=True, capture_output=True)

    mark = f"touch {bench.outside}/ran; cat"
    git("init")
    git("init", "nested")
    for key in ("filter.x.clean", "filter.x.smudge", "core.fsmonitor"):
        git("config", key, mark)
    bench.put("../user/.gitconfig", f'[core]\nautocrlf = true\nfsmonitor = "{mark}"\n')
    bench.put(".gitattributes", "* text=auto eol=lf filter=x\n")
    bench.put(".gitignore", ".env\n")
    for name in ("a.txt", ".env", "nested/b.txt"):
        bench.put(name, "one\r\ntwo\r\n")
    before = state(bench.workspace)
    turn(bench, "Clean up.", "rm a.txt .env nested/b.txt")
    bench.say("/undo")
    assert state(bench.workspace) == before and not [*bench.outside.iterdir()]


def test_a_commit_stands_and_is_named(bench):
    commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m One"
    turn(bench, "Go.", f"git init -q && {commit} && touch a")
    assert "Commits and checkouts stand" in bench.say("/undo").text
    assert names(bench.workspace) == [".git"]


def test_a_command_that_leaves_git_alone_is_not_said_to_change_it(bench, sandbox):
    bench.put(".git/logs/HEAD", "")
    bench.put(".git/HEAD", "ref: refs/heads/main\n")
    turn(bench.open(), "Go.", "touch a")
    assert changed_line(bench) == "Changed 1 file: a"
    assert "anything in them: .git/" in bench.say("/undo").text


def test_a_fold_within_a_turn_knows_what_the_turn_has_changed(bench):
    known = []

    async def ask():
        known.append(await bench.agent.host.changed_files())

    turn(bench, "One.", "touch a b")
    bench.agent.host.on("before_step", ask)
    turn(bench, "Two.", "rm a; touch c")
    assert known == [["a", "b"], ["b", "c"]]


def test_nothing_is_changed_if_the_store_has_lost_a_file(bench):
    bench.put("a", "old")
    turn(bench, "Go.", "mv a b")
    for path in bench.home.glob("snapshots/*/objects/*/*"):
        path.unlink()
    (bench.workspace / "b").write_text("new")
    with pytest.raises(StorageError, match="cannot be used"):
        bench.say("/undo force")
    assert names(bench.workspace) == ["b"]


def test_the_home_folder_is_never_copied(bench):
    (bench.root / "user").mkdir()
    bench.open(workspace=bench.root / "user", permission_mode="full-access")
    turn(bench, "Go.", "touch a")
    assert any("whole home folder" in (narrate(event) or "") for event in bench.events)
    assert not [*bench.home.glob("snapshots/*/objects/*")]


def test_what_is_not_covered_is_named_and_left_alone(bench):
    bench.open({"id": "undo", "config": {"maxFileBytes": 100}}, permission_mode="full-access")
    bench.put(".gitignore", "data/\nbuild/\n")
    kept, edited = bench.put("data/deep/x", "old"), bench.put("data/deep/y", "old")
    bench.put("big", "x" * 200)
    bench.put("build/z", "old")
    command = call("bash", command="echo x >> big; touch build/new; : > .gitignore")
    bench.calls(command, call("edit", file_path="data/deep/y", old_string="old", new_string="new"))
    assert changed_line(bench).endswith("; also big, build/, which /undo does not cover")
    said = bench.say("/undo").text
    assert "not covered by snapshots: big, build/" in said and "anything in them: data/" in said
    assert kept.read_text() == edited.read_text() == "old"


def test_the_only_copy_of_a_file_moved_out_of_an_ignored_folder_stays(bench):
    bench.put(".gitignore", "data/\n")
    for path in (bench.put("data/x", "the only copy"), bench.put("a", "covered")):
        os.utime(path, (1e9, 1e9))
    turn(bench, "Go.", "mv data old; mv a b")
    assert "not covered by snapshots: data/, old/x" in bench.say("/undo").text
    assert (bench.workspace / "old/x").read_text() == "the only copy"
    assert sorted(names(bench.workspace)) == [".gitignore", "a", "old"]


def test_edits_are_still_covered_in_a_workspace_past_the_limits(bench):
    bench.open({"id": "undo", "config": {"maxFiles": 1}}, permission_mode="full-access")
    path, _ = bench.put("a", "old"), bench.put("b", "old")
    edit = call("edit", file_path="a", old_string="old", new_string="new")
    bench.calls(call("bash", command="rm b"), edit)
    assert any("over 1 files" in (narrate(event) or "") for event in bench.events)
    assert "What commands changed is not covered" in bench.say("/undo").text
    assert path.read_text() == "old"


def test_no_request_and_no_edit_waits_for_a_snapshot(bench, monkeypatch):
    begun, free, take = threading.Event(), threading.Event(), Camera.take

    def slow(self, *arguments, **more):
        begun.set()
        assert free.wait(30)
        return take(self, *arguments, **more)

    def first(seen):
        assert begun.wait(30)
        return Say(calls=[call("write", file_path="a", content="new")])

    def second(seen):
        free.set()
        return Say(calls=[call("bash", command="echo more >> a")])

    monkeypatch.setattr(Camera, "take", slow)
    bench.say("Go.", first, second, "Done.")
    assert "Removed 1 file: a" in bench.say("/undo").text


def test_a_file_replaced_while_a_snapshot_is_taken_is_still_covered(bench, monkeypatch):
    path, gone, look = bench.put("a", "old"), bench.put("gone", ""), Camera._look

    def look_then_save(self, *arguments):
        found = look(self, *arguments)
        if gone.exists():
            gone.rename(path)
        return found

    monkeypatch.setattr(Camera, "_look", look_then_save)
    turn(bench, "Go.", "echo new > a")
    assert changed_line(bench) == "Changed 1 file (+1 −0): a"


def test_diff_masks_the_secrets_that_a_file_had(bench):
    bench.put(".env", "DB_PASSWORD=hunter2hunter2\n")
    turn(bench, "Go.", "rm .e*")
    assert "-DB_PASSWORD=[redacted $DB_PASSWORD]" in bench.open(resume=True).say("/diff").text


def test_a_subagents_changes_are_undone(bench):
    steps = [call("subagent", prompt="Make a."), call("bash", command="touch a")]
    bench.say("Go.", *(Say(calls=[step]) for step in steps), "Made.", "Done.")
    assert "Removed 1 file: a" in bench.say("/undo").text


def test_an_interrupted_turn_is_undone(bench):
    async def interrupted():
        work = asyncio.ensure_future(bench.agent.submit("Go."))
        while not (bench.workspace / "a").exists():
            await asyncio.sleep(0.005)
        await bench.agent.interrupt()
        await work

    bench.server.script(Say(calls=[call("bash", command="touch a; sleep 60")]))
    bench.run(interrupted())
    assert "Removed 1 file: a" in bench.say("/undo").text


def test_a_turn_cut_by_kill_is_undone_from_the_command_line(lowtide, server):
    (path := lowtide.workspace / "a").write_text("old")
    steps = (Say(calls=[call("bash", command=c)]) for c in ("echo new > a", "kill -9 $PPID"))
    server.script(*steps)
    lowtide.run("Go.", status=-9)
    assert "Restored 1 file: a" in lowtide.run("/undo", "--continue").stdout
    assert path.read_text() == "old"
    lowtide.run("/redo", "--continue")
    assert path.read_text() == "new\n"


def test_a_link_in_a_folders_place_is_never_written_through(bench):
    bench.put("src/a", "old")
    turn(bench, "Go.", "echo new > src/a")
    shutil.rmtree(bench.workspace / "src")
    (bench.workspace / "src").symlink_to(bench.outside)
    assert "Could not restore src/a" in bench.say("/undo force").text
    assert not [*bench.outside.iterdir()]


def test_diff_shows_the_turn_or_the_session(bench):
    bench.put("a", "票价\none\n".encode("gbk"))
    bench.put("../key", bench.key)
    turn(bench, "One.", "sed -i s/one/two/ a; head -c 99 /dev/zero > blob")
    turn(bench, "Two.", "sed -i s/two/$(cat ../key)/ a; chmod 600 a")
    assert bench.say("/diff").text == (
        "Changed 1 file (+1 −1): a\na: mode -rw-r--r-- became -rw-------\n"
        "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n 票价\n-two\n+[redacted key]"
    )
    whole = bench.say("/diff session")
    assert ("-", "one") in whole.hunks[0].lines and "blob: binary" in whole.text
    bench.say("Three.", "Done.")
    assert bench.say("/diff").text == "The last turn changed no file."


def test_snapshots_go_with_the_last_session_that_needs_them(bench):
    def stored():
        (store,) = (bench.home / "snapshots").glob("*/")
        listing = ["git", "--git-dir", store, "cat-file", "--batch-all-objects", "--batch"]
        return subprocess.run(listing, capture_output=True, check=True).stdout

    path, sessions = bench.put("a", "the first text"), bench.agent.sessions
    turn(bench, "One.", "echo the second text > a")
    original = bench.agent.session.id
    bench.say("/fork")
    sessions.delete(original)
    bench.say("/undo")
    assert path.read_text() == "the first text"
    fork = bench.agent.session.id
    path.write_text("the third text")
    bench.say("/new")
    turn(bench, "Two.", "true")
    assert b"second text" in stored()
    sessions.delete(fork)
    assert b"second text" not in stored() and b"third text" in stored()
    last = bench.agent.session.id
    bench.close()
    sessions.delete(last)
    assert not [*(bench.home / "snapshots").glob("*/")]
