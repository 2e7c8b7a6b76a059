"""Git works in the sandbox from wherever the workspace lies, and its history survives."""

import errno
import os
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.usefixtures("sandbox")


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True).strip()


@pytest.fixture
def repository(bench, monkeypatch):
    """Two commits, one packed and one loose, at the workspace's root."""
    for name in ("AUTHOR_NAME", "COMMITTER_NAME", "AUTHOR_EMAIL", "COMMITTER_EMAIL"):
        monkeypatch.setenv(f"GIT_{name}", "a")
    bench.put("lib/a", "one\n")
    made = "git init -q -b main --template=; git add .; git commit -qm one; git tag v1; git gc -q"
    more = "echo two > lib/a; git commit -qam two; git branch config/side HEAD~"
    subprocess.run(f"{made}; {more}", shell=True, cwd=bench.workspace, check=True)
    return bench.workspace


@pytest.mark.parametrize("where", ["subfolder", "work tree", "subfolder of a work tree"])
def test_a_commit_is_made_and_the_hooks_stay_guarded(bench, repository, where):
    top = repository
    if "work tree" in where:
        git(repository, "worktree", "add", "-q", top := bench.root / "tree")
    bench.open(workspace=top / "lib" if "subfolder" in where else top)
    assert not bench.bash("touch b && git add b && git commit -qm three").error
    assert git(top, "log", "-1", "--format=%s") == "three"
    common = repository / ".git"
    for command in (f"touch {common}/hooks/a", "git config a.b c", f"touch {repository}/a"):
        assert "unsandboxed" in bench.bash(command).text
    bench.bash(f"rm -rf {common}")
    assert git(top, "log", "--format=%s").split() == ["three", "two", "one"]


def test_a_commit_is_made_in_a_submodule(bench, repository):
    git(bench.outside, "init", "-q")
    git(
        bench.outside, "-c", "protocol.file.allow=always", "submodule", "-q", "add", repository, "s"
    )
    bench.open(workspace=bench.outside / "s")
    assert not bench.bash("git commit -q --allow-empty -m three").error
    assert bench.bash("git config a.b c").error and bench.bash("touch ../.git/a").error


def test_a_written_pointer_opens_no_other_repository(bench, repository):
    git(repository, "worktree", "add", "-q", bench.root / "tree")
    bench.open(workspace=bench.outside)
    for target in (repository / ".git", repository / ".git/worktrees/tree"):
        (bench.outside / ".git").write_text(f"gitdir: {target}\n")
        assert bench.bash(f"touch {target}/a").error


def test_a_read_only_session_cannot_commit(bench, repository):
    bench.open(workspace=repository / "lib", permission_mode="read-only")
    assert bench.bash("git commit --allow-empty -m three").error


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf .git",
        "rm -rf .git; git init -q",
        "find . -type f -delete",
        "rm -f .git/objects/pack/*",
        "rm .git/packed-refs",
        "rm -rf .git/refs; ln -s ../../outside .git/refs",
    ],
)
def test_deleted_history_is_put_back(bench, repository, command):
    bench.bash("git commit -q --allow-empty -m three; git tag kept")
    before = git(repository, "log", "--all", "--decorate")
    assert "put it back" in bench.bash(command).text
    assert git(repository, "log", "--all", "--decorate") == before
    assert git(repository, "fsck") == "" and not [*bench.outside.iterdir()]
    assert "put it back" in bench.bash("rm -rf .git").text


def test_history_is_put_back_after_a_job_and_across_file_systems(bench, repository, monkeypatch):
    def link(source, target, real=os.link, **more):
        if "git-copy" in str(target):
            raise OSError(errno.EXDEV, "another file system")
        real(source, target, **more)

    monkeypatch.setattr(os, "link", link)
    (repository / ".git/lowtide-copy-left").mkdir()
    bench.bash("rm -rf .git; touch done; sleep 300", run_in_background=True)
    bench.bash("until [ -e done ]; do sleep 0.01; done")
    bench.close()
    assert git(repository, "log", "--format=%s").split() == ["two", "one"]
    assert not [*repository.glob(".git/lowtide*")]


def test_what_git_or_the_user_deletes_stays_deleted(bench, repository):
    assert "back" not in bench.bash("git branch -qD config/side; git gc -q --prune=now").text
    bench.bash("rm -rf .git")
    assert git(repository, "branch") == "* main"
    shutil.rmtree(repository / ".git")
    bench.bash("true")
    assert not (repository / ".git").exists()


def test_a_job_cannot_leave_git_pointed_at_other_settings(bench, repository):
    plant = "echo ../other > .git/commondir; while [ -e .git/commondir ]; do sleep 0.01; done"
    assert not bench.bash(plant, timeoutMs=20_000).error


def test_git_waits_for_no_editor_or_pager(bench, repository, monkeypatch):
    for name in ("EDITOR", "GIT_EDITOR", "PAGER"):
        monkeypatch.setenv(name, "sleep 300 #")
    git(repository, "config", "sequence.editor", "sleep 300 #")
    clash = "git checkout -q config/side; echo 3 > lib/a; git commit -qam three; git rebase -i main"
    result = bench.bash(f"{clash}; git add . && git rebase --continue", timeoutMs=20_000)
    assert "Successfully rebased" in result.text


def test_a_failure_that_the_exit_status_hides_still_gets_its_hint(bench, repository):
    assert "guards .git" in bench.bash("git remote add a b 2>&1 | tail -3").text
    assert "`writable`" in bench.bash(f"touch {bench.outside}/a; echo done").text
    bench.put("errors.py", "# EROFS, connection refused, operation not permitted\n")
    assert "sandbox" not in bench.bash("cat errors.py | head").text
