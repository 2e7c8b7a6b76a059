"""Single paths: keeping one as it is now, and making some as they once were.

This runs outside the sandbox, on paths that a command has had its hands on, so it follows no link.
"""

import errno
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path

from lowtide.core.changes import Version
from lowtide.store.shadow import Shadow
from lowtide.tools import files

_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class NotCovered(Exception):
    """It is too large, cannot be read, or is neither a file, a link nor a folder."""


class Disk:
    def __init__(self, workspace: Path, shadow: Shadow, largest: int) -> None:
        self._workspace, self._shadow, self._largest = workspace, shadow, largest

    def keep(self, name: str) -> Version | None:
        """What is at `name`, with its bytes stored; None if nothing is."""
        path = self._workspace / name
        try:
            with files.folder_of(str(path)) as folder:
                found = os.lstat(path.name, dir_fd=folder)
                if stat.S_ISDIR(found.st_mode):
                    return Version(found.st_mode)
                if stat.S_ISLNK(found.st_mode):
                    data = os.fsencode(os.readlink(path.name, dir_fd=folder))
                elif stat.S_ISREG(found.st_mode) and found.st_size <= self._largest:
                    with files.open_real(str(path)) as file:
                        data = file.read()
                else:
                    raise NotCovered
        except OSError as error:
            if error.errno in _NOT_THERE:
                return None
            raise NotCovered from error
        return Version(found.st_mode, self._shadow.keep(data))

    def stat(self, name: str) -> os.stat_result | None:
        with suppress(OSError):
            return (self._workspace / name).lstat()
        return None

    def check(self, versions: Iterable[Version | None]) -> None:
        """Raise `StorageError` if the store has lost one, before anything is changed for it."""
        for _ in self._shadow.read(
            version.blob for version in versions if version and version.blob
        ):
            pass

    def put(self, wanted: Mapping[str, Version | None]) -> dict[str, str]:
        """Make each path as wanted, or with None remove it. Return why, for those that failed."""
        failed: dict[str, str] = {}
        outer_first = sorted(wanted, key=lambda name: name.split("/"))
        for name in reversed(outer_first):
            try:
                self._clear(self._workspace / name, wanted[name])
            except OSError as error:
                if error.errno not in _NOT_THERE:
                    failed[name] = error.strerror or str(error)
        made = {n: version for n in outer_first if (version := wanted[n]) and n not in failed}
        with closing(self._shadow.read(v.blob for v in made.values() if v.blob)) as contents:
            for name, version in made.items():
                data = next(contents) if version.blob else b""
                try:
                    _make(self._workspace / name, version, data)
                except OSError as error:
                    failed[name] = error.strerror or str(error)
        for name, version in reversed(made.items()):  # last, since one may be read-only
            if version.is_folder and name not in failed:
                with suppress(OSError):
                    _set_folder_mode(self._workspace / name, version.mode)
        return failed

    @staticmethod
    def _clear(path: Path, wanted: Version | None) -> None:
        """Remove what a rename cannot replace. A folder goes only if it is empty."""
        with files.folder_of(str(path)) as folder:
            mode = os.lstat(path.name, dir_fd=folder).st_mode
            if not stat.S_ISDIR(mode):
                if wanted is None or wanted.is_folder:
                    os.unlink(path.name, dir_fd=folder)
            elif wanted and wanted.is_folder:
                _set_folder_mode(path, mode | stat.S_IRWXU)
            else:
                os.rmdir(path.name, dir_fd=folder)


def _make(path: Path, version: Version, data: bytes) -> None:
    with files.folder_of(str(path), make=True) as folder:
        if version.is_folder:
            with suppress(FileExistsError):
                os.mkdir(path.name, dir_fd=folder)
            return
        with files.drafted(path.name, folder) as draft:
            if stat.S_ISLNK(version.mode):
                os.symlink(data, draft, dir_fd=folder)
                return
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with os.fdopen(os.open(draft, flags, 0o600, dir_fd=folder), "wb") as file:
                file.write(data)
                file.flush()
                if os.geteuid() == 0:  # or root's work in a user's project would become root's
                    owner = os.fstat(folder)
                    with suppress(OSError):
                        os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(version.mode))


def _set_folder_mode(path: Path, mode: int) -> None:
    with files.folder_of(str(path)) as outer:
        folder = os.open(path.name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=outer)
    try:
        os.fchmod(folder, stat.S_IMODE(mode))
    finally:
        os.close(folder)
