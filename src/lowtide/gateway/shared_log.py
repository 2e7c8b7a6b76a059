"""One conversation's log in memory, kept level with a store that others write to as well."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import msgspec

from lowtide.context.journal import E
from lowtide.core.errors import StorageError
from lowtide.core.events import LOG_VERSION, Header, Logged, Mirrored
from lowtide.core.redactor import Redactor
from lowtide.gateway.stores.base import Log, Store
from lowtide.mirror.journal import HostJournal
from lowtide.mirror.mirror import Mirror

_decode_lines = msgspec.json.Decoder(Logged).decode_lines
_encode = msgspec.json.Encoder().encode


class _Journal(HostJournal):
    def __init__(self) -> None:
        super().__init__(time.time)
        self.redactor = Redactor()
        self.unwritten: list[tuple[Logged, bytes]] = []

    def _record(self, event: E) -> E:
        event = super()._record(event)
        event, line = self.redactor.logged(event)
        self._events[-1] = event
        self.unwritten.append((event, line + b"\n"))
        return event


class SharedLog:
    """`journal` and `mirror` may be used only inside `held`, and may be new ones each time."""

    def __init__(self, name: str, store: Store, written: Callable[[Logged], None]) -> None:
        self.name, self._store, self._written = name, store, written
        self._lock = asyncio.Lock()
        self.users = 0
        self._forget()

    @property
    def position(self) -> tuple[int, int]:
        """It stays the same until the context changes."""
        view = self.journal.view
        return view.items[-1].seq if view.items else 0, view.rewritten

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """What is appended meanwhile is stored whole at the end, or forgotten."""
        self.users += 1
        try:
            async with self._lock:
                try:
                    async with self._store.locked(self.name) as log:
                        await self._catch_up(log)
                        yield
                        lines = b"".join(line for _, line in self.journal.unwritten)
                        if lines:
                            await log.append(lines, self.size)
                except BaseException:
                    if self.journal.unwritten:
                        self._forget()
                    raise
                self.size += len(lines)
                written, self.journal.unwritten = self.journal.unwritten, []
                for event, _ in written:
                    self._written(event)
        finally:
            self.users -= 1

    def _forget(self) -> None:
        self.journal = _Journal()
        self.mirror, self.size = Mirror(self.journal), 0

    async def _catch_up(self, log: Log) -> None:
        if self.size and self._follow(await log.read(self.size)):
            return
        self._forget()  # it was deleted, and may have been begun again
        if not self._follow(await log.read(0)):
            self._forget()
            raise StorageError(
                f"The log of {self.name} is damaged, or is that of a newer lowtide. "
                "Upgrade lowtide, or delete the conversation."
            )

    def _follow(self, lines: bytes | None) -> bool:
        """Take in what others have written. False if it does not go on from what is known."""
        try:
            events: list[Logged] = _decode_lines(lines or b"")
        except ValueError:
            return False
        for event in events:
            newer = isinstance(event, Header) and event.version > LOG_VERSION
            if newer or event.seq != self.journal.view.seq + 1:
                return False
            self.journal.follow(event)
            if isinstance(event, Mirrored):
                self.mirror.apply(event)
        self.size += len(lines or b"")
        return lines is not None
