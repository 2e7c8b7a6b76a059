"""What every store of conversations offers, and how each waits for a lock."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from lowtide.core.errors import StorageError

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


async def tries() -> AsyncIterator[None]:
    """Paces the attempts at a lock. A lock that is polled tells a long wait from a dead server."""
    pause, deadline = 0.001, time.monotonic() + _LONGEST_WAIT
    while time.monotonic() < deadline:
        yield
        await asyncio.sleep(pause := min(2 * pause, 0.1))
    raise StorageError("Another gateway has held this conversation for too long.")
