"""A session's spill files, and the capture that streams output into one."""

import errno
import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from lowtide.config.sections import SpillLocal
from lowtide.core.redactor import Redactor
from lowtide.store.files import bytes_under, make_private, open_private, replacing

_IN_MEMORY = 2 << 20
_PATH = re.compile(r"/session-[0-9a-f]{16}(?:/([0-9a-f]{12}\.\w+))?")


def spill_root(home: Path, settings: SpillLocal, cwd: Path) -> Path:
    return cwd / Path(settings.root).expanduser() if settings.root else home / "spill"


def folder_name(session: str) -> str:
    return f"session-{sha256(session.encode()).hexdigest()[:16]}"


class Spills:
    """Files are named by the harness, never by a call id. `archive` holds the swept ones."""

    def __init__(
        self, folder: Path, archive: Path, settings: SpillLocal, redactor: Redactor
    ) -> None:
        self.folder, self.archive = folder, archive
        self.settings, self.redactor = settings, redactor
        self._used: int | None = None

    def capture(self, data: bytes = b"", suffix: str = "txt") -> "Capture":
        capture = Capture(self, suffix)
        capture.write(data)
        return capture

    def store(self, data: bytes, suffix: str) -> str:
        """Keep all of `data` and return its path, or raise `OSError`."""
        capture = self.capture(data, suffix)
        if capture.partial:
            raise OSError(errno.EDQUOT, "it is over maxResultBytes or maxSessionBytes")
        return capture.keep()

    def restore(self, path: Path) -> Path:
        """Where the spill file once at `path` is now, unpacked if it was swept. Else `path`."""
        if not _PATH.search(str(path)) or path.exists():
            return path
        self.restore_named(str(path))
        own = self.folder / path.name  # a fork has its own copies under the same names
        return own if own.exists() else path

    def restore_named(self, text: str) -> None:
        """Unpack each swept file that `text`, a command for example, names by path or folder."""
        for name in _PATH.findall(text):
            for packed in self.archive.glob(f"{name or '*'}.gz"):
                import gzip
                import shutil

                path = self.prepare() / packed.stem
                with gzip.open(packed) as old, replacing(path, durable=True) as new:
                    shutil.copyfileobj(old, new)
                packed.unlink()

    def prepare(self) -> Path:
        """Make the folder, and return it."""
        if not self.folder.is_dir():
            # The root is a setting and may change; deleting the session must still find this.
            with open(self.archive.with_name("spill-folders"), "ab", opener=open_private) as known:
                known.write(bytes(self.folder) + b"\n")
        return make_private(self.folder)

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


class Capture:
    """Output as it is produced: in memory while it is small, then in a spill file.

    `write` returns False once no more can be held, and the producer should then be stopped.
    """

    def __init__(self, spills: Spills, suffix: str) -> None:
        self._spills, self._suffix = spills, suffix
        self._memory = bytearray()
        self._withheld = b""
        self._path: Path | None = None
        self._written = 0
        self._failure: OSError | None = None
        self._file: BinaryIO | None = None
        self.partial = False

    def write(self, data: bytes) -> bool:
        masked, self._withheld = self._spills.redactor.split(self._withheld + data)
        self._take(masked)
        return not self.partial

    @property
    def size(self) -> int:
        self._finish()
        return self._written + len(self._memory)

    def read(self, offset: int, length: int) -> bytes:
        self._finish()
        if self._path and self._written:
            return StoredFile(self._path).read(offset, length)
        return bytes(self._memory[offset : offset + length])

    def keep(self) -> str:
        self._finish()
        if not self._written:
            self._to_disk()
        self._close()
        if self._failure and not self._written:
            raise self._failure
        return str(self._path)

    def _take(self, data: bytes) -> None:
        if self.partial:
            return
        room = self._spills.settings.max_result_bytes - self._written - len(self._memory)
        self._memory += data[:room]
        if self._written or len(self._memory) > _IN_MEMORY:
            self._to_disk()
            self.partial = self._failure is not None
        self.partial |= len(data) > room

    def _to_disk(self) -> None:
        if self._failure:
            return
        first = not self._written
        try:
            if self._file is None:
                self._path, self._file = self._spills.create(self._suffix)
            granted = self._spills.grant(len(self._memory))
            left = self._memory[:granted]
            while left:
                done = self._file.write(left)
                self._written += done
                del left[:done]
            if granted < len(self._memory):
                raise OSError(errno.EDQUOT, "the session has reached maxSessionBytes")
        except OSError as error:
            self._failure = error
            self._close()
            if first:  # memory still holds all of it, which is more than the file does
                self._written = 0
                if self._path:
                    with suppress(OSError):
                        self._path.unlink()
                return
        self._memory.clear()

    def _finish(self) -> None:
        if self._withheld:
            rest, self._withheld = self._withheld, b""
            self._take(self._spills.redactor.data(rest))

    def _close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


class StoredFile:
    """A spill file that is already on disk."""

    partial = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self.size = path.stat().st_size

    def read(self, offset: int, length: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def keep(self) -> str:
        return str(self._path)
