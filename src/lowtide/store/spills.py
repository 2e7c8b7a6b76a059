"""A session's spill files, and where each pointer to one leads.

A pointer is the path that the model was given. It stays in the context through a fork, a sweep, a
change of root and the deletion of the session that wrote it, so a file is found by its name.
"""

import errno
import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from lowtide.config.sections import SpillLocal
from lowtide.core.redactor import Redactor
from lowtide.store.capture import Capture, PackedFile, StoredFile
from lowtide.store.files import bytes_under, make_private, open_private, record, recorded, replacing

_POINTER = re.compile(r"/(session-[0-9a-f]{16})(?![\w.])(?:/([0-9a-f]{12}\.\w+))?")
_LAST_WORD = re.compile(r"[^\s'\"=<>|;&(]{0,4096}\Z")


def spill_root(home: Path, settings: SpillLocal, cwd: Path) -> Path:
    return cwd / Path(settings.root).expanduser() if settings.root else home / "spill"


def folder_name(session: str) -> str:
    return f"session-{sha256(session.encode()).hexdigest()[:16]}"


class Spills:
    """Files are named by the harness, never by a call id.

    New ones go in `folder`. `archive`, beside the log, holds the swept ones.
    """

    def __init__(
        self, folder: Path, archive: Path, settings: SpillLocal, redactor: Redactor
    ) -> None:
        self.folder, self.archive = folder, archive
        self.settings, self.redactor = settings, redactor
        self.parent: Spills | None = None  # a subagent may be handed its parent's pointers
        self._known = archive.with_name("spill-folders")
        self._ancestors = archive.with_name("spill-ancestors")
        self._recorded = [path for path in recorded(self._known) if path.name == folder.name]
        self._used: int | None = None

    @property
    def folders(self) -> list[Path]:
        """The session's own, under the present root and under each earlier one."""
        return list(dict.fromkeys([self.folder, *self._recorded]))

    def capture(self, data: bytes = b"", suffix: str = "txt") -> Capture:
        capture = Capture(self, suffix)
        capture.write(data)
        return capture

    def store(self, data: bytes, suffix: str) -> str:
        """Keep all of `data` and return its path, or raise `OSError`."""
        capture = self.capture(data, suffix)
        if capture.partial:
            raise OSError(errno.EDQUOT, "it is over maxResultBytes or maxSessionBytes")
        return capture.keep()

    def content(self, pointer: str) -> StoredFile | PackedFile:
        """What `pointer` leads to, or raise `OSError`. Nothing on disk changes."""
        name = Path(pointer).name
        for folder in self.folders:
            with suppress(FileNotFoundError):
                return StoredFile(folder / name)
        with suppress(FileNotFoundError):
            return PackedFile(self.archive / f"{name}.gz", pointer)
        return StoredFile(Path(pointer))

    def restore(self, path: Path) -> Path:
        """Where a pointer to a file or to its folder leads, unpacked. Any other path stays."""
        found = _POINTER.search(text := str(path))
        if found and found.end() == len(text) and (folder := self._folder_for(found)):
            return folder / (found[2] or "")
        return path

    def redirected(self, command: str) -> str:
        """`command`, with each pointer in it as `restore` gives it."""
        for found in reversed(list(_POINTER.finditer(command))):
            if folder := self._folder_for(found):
                before, after = command[: found.start()], command[found.end(1) :]
                word = _LAST_WORD.search(before[-4096:])
                if word and word[0].startswith("/") and not _is_under(found, folder):
                    before = before.removesuffix(word[0]) + str(folder.parent)
                command = f"{before}/{folder.name}{after}"
        return command

    def inherit(self, source: "Spills") -> None:
        """Take links of our own to the files of `source`, so that either can be deleted."""
        import shutil

        for name in [Path(source.folder.name), *recorded(source._ancestors)]:
            record(self._ancestors, name)
        # Each beside its original: the root in force may be another, or another project's.
        places = {folder: folder.with_name(self.folder.name) for folder in source.folders}
        for old, new in {**places, source.archive: self.archive}.items():
            for path in old.glob("[!.]*"):
                target = (make_private if new == self.archive else self.prepare)(new) / path.name
                try:
                    os.link(path, target)
                except OSError:
                    shutil.copy2(path, target)

    def prepare(self, folder: Path | None = None) -> Path:
        """Make a folder of the session, by default the present one, and return it."""
        folder = folder or self.folder
        if folder not in self._recorded:
            record(self._known, folder)
            self._recorded.append(folder)
        return make_private(folder)

    def create(self, suffix: str) -> tuple[Path, BinaryIO]:
        path = self.prepare() / f"{os.urandom(6).hex()}.{suffix}"
        return path, open(path, "x+b", buffering=0, opener=open_private)

    def grant(self, wanted: int) -> int:
        """How many of `wanted` more bytes the session's quota allows."""
        if self._used is None:
            self._used = bytes_under(self.folder)
        granted = max(0, min(wanted, self.settings.max_session_bytes - self._used))
        self._used += granted
        return granted

    def _folder_for(self, pointer: re.Match[str]) -> Path | None:
        """The folder that holds what `pointer` names, once that is unpacked."""
        owner, name = pointer.groups("")
        if name or owner == self.folder.name or Path(owner) in recorded(self._ancestors):
            # A folder under the pointer's own root comes first, and else the present one.
            folders = sorted(self.folders, key=lambda folder: not _is_under(pointer, folder))
            for packed in self.archive.glob(f"{name or '*'}.gz"):
                _unpack(packed, self.prepare(folders[0]))
            if holder := next((folder for folder in folders if (folder / name).exists()), None):
                return holder
        return self.parent._folder_for(pointer) if self.parent else None


def _is_under(pointer: re.Match[str], folder: Path) -> bool:
    """Whether `pointer` follows the root of `folder`, which a shell may have had escaped."""
    return pointer.string[: pointer.start()].replace("\\", "").endswith(str(folder.parent))


def _unpack(packed: Path, folder: Path) -> None:
    import gzip
    import shutil

    with gzip.open(packed) as old, replacing(folder / packed.stem, durable=True) as new:
        shutil.copyfileobj(old, new)
    packed.unlink()
