"""Streaming output into a spill file, and reading one back."""

import errno
import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from lowtide.config.sections import SpillLocal
from lowtide.core.redactor import Redactor

_IN_MEMORY = 2 << 20


class Shelf(Protocol):
    """Where a capture is kept."""

    settings: SpillLocal
    redactor: Redactor

    def create(self, suffix: str) -> tuple[Path, BinaryIO]: ...

    def grant(self, wanted: int) -> int: ...


class Capture:
    """Output as it is produced: in memory while it is small, then in a spill file.

    `write` returns False once no more can be held, and the producer should then be stopped.
    """

    def __init__(self, spills: Shelf, suffix: str) -> None:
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
        allowed = self._spills.settings.max_result_bytes - self._written - len(self._memory)
        self._memory += data[:allowed]
        if self._written or len(self._memory) > _IN_MEMORY:
            self._to_disk()
            self.partial = self._failure is not None
        self.partial |= len(data) > allowed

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


class PackedFile:
    """A swept spill file, read from a nameless copy so that looking changes nothing on disk."""

    partial = False

    def __init__(self, packed: Path, path: str) -> None:
        import gzip
        import shutil
        import tempfile
        import weakref

        self._path, self._copy = path, tempfile.TemporaryFile()  # noqa: SIM115 - closed with self
        weakref.finalize(self, self._copy.close)
        with gzip.open(packed) as file:
            shutil.copyfileobj(file, self._copy)
        self._copy.flush()
        self.size = self._copy.tell()

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self._copy.fileno(), length, offset)

    def keep(self) -> str:
        return self._path
