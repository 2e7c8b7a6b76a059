"""Tells the model which git branch it is on, and whether the tree has uncommitted changes."""

import asyncio
import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

from lowtide.core.text import one_line
from lowtide.plugins import Host
from lowtide.store.workspace import find_program, repository_root

_KEY = "git"
_SMALL_INDEX = 256 << 10  # bytes, or some 2,500 files: git answers in a few milliseconds
_MOMENT, _PATIENCE = 0.05, 30  # seconds
_HEAD_START = 0.1  # seconds for the request, which even starting a process would hold up
_STATUS = ("status", "--porcelain", "--no-renames", "--ignore-submodules")
_BLANK = {"clean": "", "process": "", "required": "false"}


def setup(host: Host, settings: object) -> None:
    if host.parent is None:
        note = _GitNote(host)
        host.on("before_turn", note.look)
        host.on("before_step", note.report)
        host.on("close", note.stop)


class _GitNote:
    """Git is asked at each prompt. In a large repository its answer waits for a later step."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._status: _Status | None = None
        # Git then answers while the rest of the start goes on.
        self._ahead = _Status.of(host) if host.prompt_waits else None

    async def look(self, _: object) -> None:
        ahead, self._ahead = self._ahead, None
        self.stop()
        status = self._status = ahead or _Status.of(self._host)
        if status is None:
            return
        if status.quick:
            await asyncio.wait([status.dirty], timeout=_MOMENT)
        self.report()
        session = self._host.session
        if _KEY not in session.view.notes or status.place not in session.view.notes[_KEY].text:
            session.note(f"Git: {status.place}.", _KEY)

    def report(self) -> None:
        if (status := self._status) and status.dirty.done():
            self._status = None
            if (dirty := status.dirty.result()) is not None:
                tree = "had uncommitted changes" if dirty else "was clean"
                text = f"Git: {status.place}. When the user last wrote, the tree {tree}."
                self._host.session.note(text, _KEY)

    def stop(self) -> None:
        for status in filter(None, (self._status, self._ahead)):
            status.stop()
        self._status = self._ahead = None


class _Status:
    """One look at a repository. It is made in a thread, since a start keeps the loop busy."""

    def __init__(self, host: Host, git_folder: Path) -> None:
        self._host, self.place = host, _place(git_folder)
        index = git_folder / "index"
        self.quick = not index.exists() or index.stat().st_size < _SMALL_INDEX
        self._stopped = threading.Event()
        self._child: subprocess.Popen[bytes] | None = None
        self.dirty = asyncio.get_running_loop().run_in_executor(None, self._is_dirty)

    @classmethod
    def of(cls, host: Host) -> Self | None:
        try:
            return cls(host, folder) if (folder := _git_folder(host.workspace)) else None
        except OSError:
            return None

    def stop(self) -> None:
        self._stopped.set()
        if self._child:
            self._child.kill()

    def _is_dirty(self) -> bool | None:
        """This runs outside the sandbox, so git must run nothing that the repository names."""
        if self._stopped.wait(0 if self.quick else _HEAD_START):
            return None
        settings = {"core.fsmonitor": "false", "core.hooksPath": os.devnull}
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            for name in self._git(settings, "config", "-z", "--name-only", "--list").split("\0"):
                if name.startswith("filter."):
                    driver = name.rpartition(".")[0]
                    settings |= {f"{driver}.{key}": value for key, value in _BLANK.items()}
            return bool(self._git(settings, *_STATUS))
        return None

    def _git(self, settings: dict[str, str], *words: str) -> str:
        host = self._host
        environment = host.environment | {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "none"}
        environment["GIT_CONFIG_COUNT"] = str(len(settings))
        for index, (key, value) in enumerate(settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        with subprocess.Popen(
            [_program(host), *words],
            cwd=host.workspace,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as child:
            self._child = child
            try:
                output, _ = child.communicate(timeout=0 if self._stopped.is_set() else _PATIENCE)
            finally:
                child.kill()
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, words)
        return os.fsdecode(output)


def _program(host: Host) -> str:
    """Never one that the workspace holds."""
    folders = os.get_exec_path(host.environment)
    if (git := find_program("git", folders, str(host.workspace))) is None:
        raise FileNotFoundError("git")
    return git


def _git_folder(workspace: Path) -> Path | None:
    if (root := repository_root(workspace)) is None:
        return None
    if (found := root / ".git").is_dir():
        return found
    return root / _first_line(found).removeprefix("gitdir: ")  # a linked work tree, or a submodule


def _place(git_folder: Path) -> str:
    head = _first_line(git_folder / "HEAD")
    if not head.startswith("ref: "):
        return f"HEAD is detached at {one_line(head[:12], 12)}"
    branch = one_line(head.removeprefix("ref: ").removeprefix("refs/heads/"), 200)
    # A repository that keeps its refs in a table has this in HEAD.
    return "this is a repository" if branch == ".invalid" else f"the branch is `{branch}`"


def _first_line(path: Path) -> str:
    if not path.is_file():  # a pipe would never answer
        raise FileNotFoundError(path)
    with path.open("rb") as file:
        return os.fsdecode(file.readline(4096)).strip().replace("\0", "")
