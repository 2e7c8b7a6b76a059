"""The repository that a workspace belongs to: what git must write, and what no command may."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from msgspec import Struct

_RUN_BY_GIT = ("hooks", "config", "config.worktree", "commondir")  # or says where those are
_LONGEST_POINTER = 4096


class Repository(Struct, frozen=True):
    own: Path  # holds the index and HEAD
    common: Path  # holds the objects and refs; the same, except for a linked work tree

    def guarded(self) -> Iterator[Path]:
        """What git runs, or goes by to find what to run. Submodules and work trees count too."""
        with suppress(OSError):
            (self.common / "hooks").mkdir()  # only what exists can be guarded
        folders = [self.common]
        walks = chain(os.walk(self.common / "modules"), os.walk(self.common / "worktrees"))
        for folder, inner, files in walks:
            if "HEAD" in files:
                folders.append(Path(folder))
                inner[:] = {"modules", "worktrees"}.intersection(inner)
        paths = (folder / name for folder in folders for name in _RUN_BY_GIT)
        yield from filter(Path.exists, paths)


def find(workspace: Path, user_home: Path) -> Repository | None:
    """The repository at or above `workspace`. The user's dotfiles are no project's."""
    for root in (workspace, *workspace.parents):
        if root != workspace and user_home.is_relative_to(root):
            return None
        if os.path.lexists(entry := root / ".git"):
            if entry.is_dir() and (real := entry.resolve()).is_relative_to(root):
                return Repository(own=real, common=real)
            return _pointed_at(entry)
    return None


def _pointed_at(entry: Path) -> Repository | None:
    """A command could write a `.git` file that names any repository, so that must name it back."""
    if not (own := _path_in(entry, entry.parent, prefix="gitdir:")):
        return None
    if own.parent.name == "worktrees" and _path_in(own / "gitdir", own) == entry:
        is_planted = own.is_relative_to(entry.parent) or not (own.parents[1] / "objects").is_dir()
        return None if is_planted else Repository(own=own, common=own.parents[1])
    if _path_in(own / "config", own, prefix="worktree =") == entry.parent:  # a submodule
        return Repository(own=own, common=own)
    return None


def _path_in(file: Path, base: Path, *, prefix: str = "") -> Path | None:
    with suppress(OSError, ValueError):
        if file.is_file():
            with file.open("rb") as opened:
                lines = os.fsdecode(opened.read(_LONGEST_POINTER)).splitlines()
            for line in map(str.strip, lines):
                if line.startswith(prefix):
                    return Path(os.path.realpath(base / line.removeprefix(prefix).strip()))
    return None
