"""One session as every tab sees it: its log, followed without a lock."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lowtide.context.view import View
from lowtide.insight.report import Report
from lowtide.insight.stats import Stats
from lowtide.store import log
from lowtide.store.sessions import Sessions, listing_of
from lowtide.web.transcript import Aside, end_of


class WatchedSession:
    def __init__(self, sessions: Sessions, session_id: str) -> None:
        self.id, self.path = session_id, sessions.log_of(session_id)
        self.end = end_of(self.path)  # of what `view` holds, once `follow` has run
        self.reader = sessions.open(session_id, writable=False)
        self.asides: list[Aside] = []
        self.watchers = 0
        self.changed = asyncio.Event()  # replaced each time that it is set
        self._stats, self._measured, self._measuring = Stats(), 0, threading.Lock()

    @property
    def view(self) -> View:
        return self.reader.view

    @property
    def title(self) -> str:
        return listing_of(self.path).title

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

    def tell(self, text: str, command: str = "", *, warning: bool = False) -> None:
        with suppress(OSError):  # an empty session is deleted as its agent leaves
            self.follow()
        self.asides.append(Aside(self.end, text, command, warning))
        self.wake()

    def send_to(self, session_id: str) -> None:
        self.asides.append(Aside(self.end, session_id, moved=True))
        self.wake()

    def wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()
