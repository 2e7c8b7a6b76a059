"""One piece of work at a time, in the order in which it came."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from lowtide.core.errors import Busy

T = TypeVar("T")


class Schedule:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()  # first come, first served
        self._in_line = 0
        self._work: asyncio.Future[Any] | None = None

    @property
    def busy(self) -> bool:
        return self._in_line > 0

    def require_idle(self, what: str) -> None:
        if self.busy:
            advice = "Wait, or interrupt it first."
            raise Busy(f"{what} needs an idle agent. {advice}", code="needs-idle", what=what)

    async def interrupt(self) -> None:
        """Stop the turn or the command in progress. Queued prompts then run."""
        if work := self._work:
            await asyncio.sleep(0)  # a turn that has yet to start must first log its prompt
            work.cancel()
            await asyncio.wait([work])

    @asynccontextmanager
    async def _in_order(self) -> AsyncIterator[None]:
        self._in_line += 1
        try:
            async with self._lock:
                yield
        finally:
            self._in_line -= 1

    async def _interruptible(self, work: Awaitable[T]) -> T | None:
        """The result of `work`, or None if `interrupt` stops it."""
        self._work = running = asyncio.ensure_future(work)
        try:
            return await running
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise
            return None
        finally:
            self._work = None
