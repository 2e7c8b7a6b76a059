"""The log file: one JSON event a line, append-only, with one writer."""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from lowtide.core.errors import Busy, StorageError
from lowtide.core.events import LOG_VERSION, Header, Logged
from lowtide.store.files import open_private


@cache
def _decoder() -> Callable[[bytes], Logged]:
    """It takes 6 ms to make, and most starts have no line to read."""
    return msgspec.json.Decoder(Logged).decode


def lines(path: Path, start: int = 0) -> Iterator[tuple[int, bytes]]:
    """Each complete line with its offset. A torn last line was never acknowledged."""
    with path.open("rb") as file:
        file.seek(start)
        for line in file:  # bytes split on \n alone, whatever U+2028 the JSON holds
            if line.endswith(b"\n"):
                yield start, line
            start += len(line)


def parse(path: Path, offset: int, line: bytes) -> Logged:
    try:
        event = _decoder()(line.removeprefix(b"\xef\xbb\xbf"))
    except (ValueError, RecursionError) as error:
        number = sum(1 for at, _ in lines(path) if at < offset) + 1
        raise StorageError(
            f"{path} is damaged at line {number}: {error}. Mend that line, or go on from the "
            f"part before it with `lowtide sessions fork {path.parent.name} --before {number}`.",
            code="log-damaged",
            path=path,
            line=number,
            session=path.parent.name,
        ) from None
    if isinstance(event, Header) and event.version > LOG_VERSION:
        raise StorageError(
            f"{path} has log format {event.version}, and this lowtide reads up to {LOG_VERSION}. "
            "Upgrade lowtide.",
            code="log-too-new",
            path=path,
        )
    return event


def read(path: Path, start: int = 0) -> Iterator[Logged]:
    """The events from byte `start` on. It takes no lock, so it can follow a live session."""
    return (parse(path, at, line) for at, line in lines(path, start) if not line.isspace())


def find(path: Path, seq: int) -> Logged | None:
    """The event numbered `seq`, by bisection."""
    low, high = 0, path.stat().st_size
    with path.open("rb") as file:
        while high - low > 1 << 16:
            middle = (low + high) // 2
            file.seek(middle)
            at = middle + len(file.readline())
            event = next(read(path, at), None)
            low, high = (at, high) if event and event.seq <= seq else (low, middle)
    event = next((event for event in read(path, low) if event.seq >= seq), None)
    return event if event and event.seq == seq else None


def is_held(path: Path) -> bool:
    """Whether a process has the log open for writing."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _lock(descriptor: int) -> bool:
    """Patient enough to outlast `is_held`, which takes the lock for an instant."""
    for _ in range(10):
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.01)
    return False


class Writer:
    """Holds the lock. Once `append` returns the kernel has the line, so kill -9 cannot lose it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd = open_private(path, os.O_RDWR | os.O_APPEND | os.O_CREAT)
        self._syncing: threading.Thread | None = None
        if not _lock(self._fd):
            os.close(self._fd)
            name = path.parent.name
            raise Busy(
                f"Session {name} is open in another lowtide. Close that one, or work on a copy: "
                f"`lowtide sessions fork {name}`.",
                code="session-held",
                session=name,
            )
        self.size = self._drop_torn_line()

    def append(self, line: bytes) -> None:
        try:
            left = memoryview(line)
            while left:
                left = left[os.write(self._fd, left) :]
        except OSError as error:
            with suppress(OSError):
                os.ftruncate(self._fd, self.size)
            raise StorageError(
                f"Cannot write {self._path}: {error.strerror}. The session is whole up to here; "
                "make room, then go on with --continue.",
                code="log-unwritable",
                path=self._path,
                reason=error.strerror,
            ) from error
        self.size += len(line)

    def sync(self) -> None:
        """Start flushing to the device, for the sake of a power cut, without waiting for it."""
        if not (self._syncing and self._syncing.is_alive()):
            self._syncing = threading.Thread(target=self._flush)
            self._syncing.start()

    def close(self, *, flush: bool = True) -> None:
        if self._syncing:
            self._syncing.join()
        if flush:
            self._flush()
        os.close(self._fd)

    def _flush(self) -> None:
        with suppress(OSError):  # some file systems cannot, and a full one fails the next append
            os.fsync(self._fd)

    def _drop_torn_line(self) -> int:
        size = end = os.fstat(self._fd).st_size
        while end:
            start = max(0, end - 65_536)
            whole = os.pread(self._fd, end - start, start).rfind(b"\n") + 1
            end = start + whole
            if whole:
                break
        if end < size:
            os.ftruncate(self._fd, end)
        return end
