"""Tells the model which git branch it is on, and whether the tree has uncommitted changes."""

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path

from lowtide.core.text import one_line
from lowtide.plugins import Host
from lowtide.tools import process

_KEY = "git"
_SMALL_INDEX = 256 << 10  # bytes, or some 2,500 files: git answers in a few milliseconds
_MOMENT, _PATIENCE = 0.05, 30  # seconds
_HEAD_START = 0.1  # seconds for the request, which even starting a process would hold up
_STATUS = ("status", "--porcelain", "--branch", "--no-ahead-behind", "--no-renames")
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
        self._place = ""
        self._dirty: asyncio.Task[bool | None] | None = None

    async def look(self, _: object) -> None:
        await self.stop()
        session = self._host.session
        try:
            if (folder := _git_folder(self._host.workspace)) is None:
                return
            self._place = _place(folder)
            small = not (index := folder / "index").exists() or index.stat().st_size < _SMALL_INDEX
        except OSError:
            return
        self._dirty = asyncio.create_task(_is_dirty(self._host, after=0 if small else _HEAD_START))
        if small:
            await asyncio.wait([self._dirty], timeout=_MOMENT)
        self.report()
        if _KEY not in session.view.notes or self._place not in session.view.notes[_KEY].text:
            session.note(f"Git: {self._place}.", _KEY)

    def report(self) -> None:
        if self._dirty and self._dirty.done():
            dirty, self._dirty = self._dirty.result(), None
            if dirty is not None:
                tree = "had uncommitted changes" if dirty else "was clean"
                text = f"Git: {self._place}. When the user last wrote, the tree {tree}."
                self._host.session.note(text, _KEY)

    async def stop(self) -> None:
        if asking := self._dirty:
            self._dirty = None
            asking.cancel()
            await asyncio.wait([asking])


def _git_folder(workspace: Path) -> Path | None:
    for folder in (workspace, *workspace.parents):
        if (found := folder / ".git").is_dir():
            return found
        if found.is_file():  # a linked work tree, or a submodule
            return folder / _first_line(found).removeprefix("gitdir: ")
    return None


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


async def _is_dirty(host: Host, *, after: float) -> bool | None:
    """This runs outside the sandbox, so git must run nothing that the repository names."""
    await asyncio.sleep(after)
    settings = {"core.fsmonitor": "false", "core.hooksPath": os.devnull}
    with suppress(OSError, ValueError):
        listed, ending = await _git(host, settings, "config", "-z", "--name-only", "--list")
        if ending != 0:
            return None
        for name in os.fsdecode(listed).split("\0"):
            if name.startswith("filter."):
                driver = name.rpartition(".")[0]
                settings |= {f"{driver}.{key}": value for key, value in _BLANK.items()}
        output, ending = await _git(host, settings, *_STATUS, "--ignore-submodules")
        if ending in (0, "full") and b"## " in output:
            return len(output.partition(b"## ")[2].splitlines()) > 1
    return None


async def _git(host: Host, settings: dict[str, str], *words: str) -> tuple[bytes, process.Ending]:
    folders = map(Path, os.get_exec_path(host.environment))
    outside = (
        f for f in folders if f.is_absolute() and not f.resolve().is_relative_to(host.workspace)
    )
    if (git := shutil.which("git", path=os.pathsep.join(map(str, outside)))) is None:
        raise FileNotFoundError("git")
    environment = host.environment | {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "none"}
    environment["GIT_CONFIG_COUNT"] = str(len(settings))
    for index, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    launch = process.Launch([git, *words], host.workspace, environment)
    return await process.collect(launch, 1 << 20, _PATIENCE)
