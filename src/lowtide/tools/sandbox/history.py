"""Putting a repository's history back if a command deletes it.

To commit, a command must write in `.git`, and whoever can write there can delete. Git never changes
an object or a ref in place, so a hard link to each file is a whole copy that takes no space.

A running command may swap a folder for a link at any time, so all work is by descriptor.
"""

import fcntl
import os
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from lowtide.tools.sandbox.git import Repository

# In which folders a mirror drops what its source lacks. A settled one has not changed of late.
Prune = Literal["all", "settled", "none"]

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NEVER_REMOVED = ("objects", "objects/pack", "refs", "refs/heads")  # by git itself
_SIGNS_OF_WORK = (".", "FETCH_HEAD", "objects", "objects/pack", "refs", "refs/heads", "refs/tags")
_PACKS = "objects/pack/*.pack"
_OURS = "lowtide-copy-"
_SETTLED_NS = 2 * 10**9  # a folder's time may be this coarse
_OLDEST_NS = 10 * 10**9
_DEEPEST = 40


class HistoryCopy:
    """The copy lies in `folder`, or in the repository itself if that is on another file system."""

    def __init__(self, repository: Repository, folder: Path) -> None:
        self.repository, self.copy = repository, folder
        self._lock = threading.Lock()
        self._held: dict[str, int] = {}  # open, so that no new folder can get the same inode
        self._unsure = False  # it was mended while a command may still have been deleting
        self._holder: int | None = None  # the copy, locked while it is in use
        self._signs: list[int] = []
        self._renewed = 0
        self._settled: dict[str, int] = {}  # the time of each folder that needs no new look

    @property
    def is_stale(self) -> bool:
        signs = self._read_signs()
        recent = max(signs) > self._renewed - _SETTLED_NS
        return signs != self._signs or recent or time.time_ns() - self._renewed > _OLDEST_NS

    def renew(self, *, quiet: bool) -> None:
        """Bring the copy up to date. Unless it is `quiet`, a command may be deleting as we look."""
        common = self.repository.common
        with self._lock, suppress(OSError):
            self._signs, self._renewed = self._read_signs(), time.time_ns()
            if quiet or not self._held:
                self._release()
                if (common / "HEAD").is_file():
                    self._hold(name for name in (".", *_NEVER_REMOVED) if (common / name).is_dir())
            if self._held:
                self._holder = self._holder or self._make_copy()
                with _opened(common) as source:
                    self._mirror(source, self._holder, "", "all" if quiet else "settled")

    def mend(self, *, quiet: bool) -> bool:
        """Put back what was deleted, if anything was, and say so."""
        with self._lock:
            if self._holder is None or "." not in self._held or self._is_gone("."):
                return False  # it is a mount point in the sandbox, so that was the user's doing
            damaged = any(map(self._is_gone, self._held)) or self._lacks_files()
            if damaged:
                self._mirror(self._holder, self._held["."], "", "none")
                self._hold(list(self._held))
            elif self._unsure:  # an object too many does no harm, where an old ref would
                with suppress(OSError):
                    self._mirror_folder("objects", self._holder, self._held["."], "", "none")
            self._unsure = (damaged or self._unsure) and not quiet
            return damaged

    def close(self) -> None:
        with self._lock:
            self._release()
            if self._holder is not None:
                shutil.rmtree(self.copy, ignore_errors=True)
                os.close(self._holder)
                self._holder = None

    def _hold(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(OSError):
                folder = os.open(self.repository.common / name, _FOLDER)
                if name in self._held:
                    os.close(self._held[name])
                self._held[name] = folder

    def _is_gone(self, name: str) -> bool:
        try:
            now = (self.repository.common / name).lstat()
        except OSError:
            return True
        return not os.path.samestat(now, os.fstat(self._held[name]))

    def _lacks_files(self) -> bool:
        """Git replaces these, and never just removes them."""
        common = self.repository.common
        if not all((folder / "HEAD").is_file() for folder in (common, self.repository.own)):
            return True
        if not (common / "packed-refs").exists() and (self.copy / "packed-refs").exists():
            return True
        return not any(common.glob(_PACKS)) and any(self.copy.glob(_PACKS))

    def _make_copy(self) -> int:
        common = self.repository.common
        shutil.rmtree(self.copy, ignore_errors=True)  # a crash left it
        self.copy.mkdir(mode=0o700)
        try:
            os.link(common / "HEAD", self.copy / "HEAD", follow_symlinks=False)
        except OSError:
            self.copy.rmdir()
            for left in common.glob(f"{_OURS}*"):
                with suppress(OSError), _opened(left) as folder:
                    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(left)
            self.copy = common / f"{_OURS}{os.urandom(4).hex()}"
            self.copy.mkdir(mode=0o700)
        holder = os.open(self.copy, _FOLDER)
        with suppress(OSError):
            fcntl.flock(holder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return holder

    def _mirror(self, source: int, target: int, path: str, prune: Prune) -> None:
        wanted, present = _entries(source), _entries(target)
        changed = os.fstat(source).st_mtime_ns
        is_settled = changed < self._renewed - _SETTLED_NS
        prunes = prune == "all" or (prune == "settled" and is_settled and not self._unsure)
        for name, inode in present.items():
            differs = wanted[name] != inode if name in wanted else prunes
            if differs:
                _remove(name, target, is_folder=inode is None)
        for name, inode in wanted.items():
            with suppress(OSError):  # it has gone since, or cannot be linked
                if inode is None:
                    self._mirror_folder(name, source, target, path, prune)
                elif present.get(name) != inode:
                    os.link(name, name, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
        if prunes and is_settled and None not in wanted.values():
            self._settled[path] = changed

    def _mirror_folder(self, name: str, source: int, target: int, path: str, prune: Prune) -> None:
        inner, found = f"{path}/{name}", os.lstat(name, dir_fd=source)
        is_current = prune != "none" and self._settled.get(inner) == found.st_mtime_ns
        if not is_current and inner.count("/") < _DEEPEST:
            with suppress(FileExistsError):
                os.mkdir(name, found.st_mode | 0o700, dir_fd=target)
            with _opened(name, source) as old, _opened(name, target) as new:
                self._mirror(old, new, inner, prune)

    def _read_signs(self) -> list[int]:
        signs = [0]
        for path in (self.repository.own, *(self.repository.common / n for n in _SIGNS_OF_WORK)):
            with suppress(OSError):
                signs.append(path.stat().st_mtime_ns)
        return signs

    def _release(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])


@contextmanager
def _opened(name: str | Path, parent: int | None = None) -> Iterator[int]:
    folder = os.open(name, _FOLDER, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)


def _entries(folder: int) -> dict[str, int | None]:
    """The inode of each file, and None for each folder."""
    with os.scandir(folder) as listing:
        return {
            entry.name: None if entry.is_dir(follow_symlinks=False) else entry.inode()
            for entry in listing
            if not entry.name.endswith(".lock") and not entry.name.startswith(_OURS)
        }


def _remove(name: str, parent: int, *, is_folder: bool) -> None:
    with suppress(OSError):
        if is_folder:
            shutil.rmtree(name, dir_fd=parent)
        else:
            os.unlink(name, dir_fd=parent)
