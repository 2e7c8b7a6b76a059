"""One session as every tab sees it: its log, followed without a lock."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lowtide.agent.opening import folder_of
from lowtide.context.view import View
from lowtide.core.text import clean
from lowtide.insight.report import Report
from lowtide.insight.stats import Stats
from lowtide.store import log
from lowtide.store.sessions import Sessions, listing_of
from lowtide.web.asides import Aside, Unlogged
from lowtide.web.transcript import end_of


class WatchedSession:
    def __init__(self, sessions: Sessions, session_id: str) -> None:
        self.id, self.path = session_id, sessions.log_of(session_id)
        self.end = end_of(self.path)  # of what `view` holds, once `follow` has run
        self.reader = sessions.open(session_id, writable=False)
        self.asides: list[Aside] = []
        self.redactor = self.reader.spills.redactor
        self.moving_to: Path | None = None  # until an agent has logged the move
        self.watchers = 0
        self.changed = asyncio.Event()  # replaced each time that it is set
        self._stats, self._measured, self._measuring = Stats(), 0, threading.Lock()

    @property
    def view(self) -> View:
        return self.reader.view

    @property
    def title(self) -> str:
        return listing_of(self.path).title

    @property
    def folder(self) -> Path:
        return self.moving_to or folder_of(self.view)

    @property
    def is_ours(self) -> bool:
        """Whether the user can go on with it here. A subagent's or a gateway's is only read."""
        header = self.view.header
        return header is None or (header.harness == "lowtide" and not header.subagent)

    @property
    def is_held(self) -> bool:
        """Whether an agent, of this process or of another, has the session open."""
        return log.is_held(self.path)

    def follow(self) -> None:
        """Catch up with the log, whichever process writes it."""
        for at, line in log.lines(self.path, self.end):
            if not line.isspace() and (event := log.parse(self.path, at, line)).seq > self.view.seq:
                self.view.apply(event)
            self.end = at + len(line)

    @contextmanager
    def measured(self) -> Iterator[Report]:
        """The stats so far, which hold still inside the block. For a worker thread."""
        with self._measuring:
            for at, line in log.lines(self.path, self._measured):
                if not line.isspace():
                    self._stats.add(log.parse(self.path, at, line))
                self._measured = at + len(line)
            yield self._stats.report()

    def tell(self, event: Unlogged) -> None:
        with suppress(OSError):  # an empty session is deleted as its agent leaves
            self.follow()
        self.asides.append(Aside(self.end, event))
        self.wake()

    def masked(self, text: str) -> str:
        """For what is shown and was never logged."""
        return self.redactor.text(clean(text))

    def wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()
