"""Where the conversations' logs are kept. The embedded store is the home's own sessions."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

from lowtide.config.extras import require_extra
from lowtide.core.errors import Busy, LowtideError, StorageError, UsageError
from lowtide.store import log
from lowtide.store.files import make_private
from lowtide.store.sessions import Sessions

PREFIX = "gw-"  # of every conversation's name
_LONGEST_WAIT = 300.0  # seconds; the holder of a lock may be waiting for a summary


class Log(Protocol):
    """One conversation's lines, while its lock is held."""

    async def read(self, start: int) -> bytes | None:
        """From byte `start` on, or None if the log is not that long any more."""

    async def append(self, lines: bytes, at: int) -> None:
        """All of them or none."""


class Store(Protocol):
    """Any number of processes may share one. A failure is a `StorageError` or an `OSError`."""

    def locked(self, name: str) -> AbstractAsyncContextManager[Log]: ...

    async def check(self) -> None:
        """Make the store ready for use, or raise."""

    async def expire(self, before: float) -> int:
        """Delete the conversations last written before this time, and count them."""

    async def aclose(self) -> None: ...


def store_at(url: str | None, home: Path) -> Store:
    if url is None:
        return Files(home)
    if not url.startswith(("postgresql://", "postgres://")):
        raise UsageError(
            "The store must be a postgresql:// URL. Leave it out for the embedded one."
        )
    require_extra("postgres", "A PostgreSQL store")
    from lowtide.gateway.postgres import Postgres

    return Postgres(url)


async def tries() -> AsyncIterator[None]:
    """Paces the attempts at a lock. A lock that is polled tells a long wait from a dead server."""
    pause, deadline = 0.001, time.monotonic() + _LONGEST_WAIT
    while time.monotonic() < deadline:
        yield
        await asyncio.sleep(pause := min(2 * pause, 0.1))
    raise StorageError("Another gateway has held this conversation for too long.")


class Files:
    def __init__(self, home: Path) -> None:
        self._sessions = Sessions(home, home)

    def path(self, name: str) -> Path:
        return self._sessions.folder / name / "log.jsonl"

    @asynccontextmanager
    async def locked(self, name: str) -> AsyncIterator[Log]:
        path = self.path(name)
        async for _ in tries():
            make_private(path.parent)
            with suppress(Busy):
                writer = log.Writer(path)
                break
        try:
            yield _File(path, writer)
        finally:
            if not writer.size:  # or it would be listed as a session
                with suppress(OSError):
                    path.unlink()
                    path.parent.rmdir()
            writer.close(flush=False)  # what a power cut takes, the next request brings again

    async def check(self) -> None:
        make_private(self._sessions.folder)

    async def expire(self, before: float) -> int:
        return await asyncio.to_thread(self._expire, before)

    async def aclose(self) -> None:
        pass

    def _expire(self, before: float) -> int:
        deleted = 0
        for folder in self._sessions.folder.glob(f"{PREFIX}*"):
            with suppress(OSError, LowtideError):  # it is in use, or another has deleted it
                if self.path(folder.name).stat().st_mtime < before:
                    self._sessions.delete(folder.name)
                    deleted += 1
        return deleted


class _File:
    def __init__(self, path: Path, writer: log.Writer) -> None:
        self._path, self._writer = path, writer

    async def read(self, start: int) -> bytes | None:
        if start >= self._writer.size:
            return b"" if start == self._writer.size else None
        with self._path.open("rb") as file:
            file.seek(start)
            return file.read()

    async def append(self, lines: bytes, at: int) -> None:
        self._writer.append(lines)


async def ready(store: Store) -> Store:
    """A gateway that starts without its store would pass everything through, unnoticed."""
    try:
        await store.check()
    except (StorageError, OSError, ValueError) as error:
        cause = str(error).rstrip(".")
        raise StorageError(f"Cannot use the store. {cause}. Check --store and the home.") from None
    return store
