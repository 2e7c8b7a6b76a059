"""A journal for a host whose tools cannot open our files: the log itself holds every original."""

from collections.abc import Callable

from lowtide.context.journal import Bytes, Content, E, MemoryJournal
from lowtide.core.events import Logged, Result, User


class _Held(Bytes):
    def __init__(self, text: str, keep: Callable[[str], str]) -> None:
        super().__init__(text.encode(errors="replace"))
        self._keep = keep

    def keep(self) -> str:
        return self._keep(self.read(0, self.size).decode())


class HostJournal(MemoryJournal):
    """What is spilled is "stored at" the `recall` call that fetches it, or else nowhere."""

    has_files = False
    _spilled: str | None = None  # the whole of the event that comes next

    def hold(self, text: str) -> Content:
        return _Held(text, self._keep)

    def follow(self, event: Logged) -> None:
        """Take in an event that another process has logged."""
        self._events.append(event)
        self.view.apply(event)

    def _keep(self, text: str) -> str:
        self._spilled = text
        recall = self.view.envelope.recall
        return f"{recall}(id={self.view.seq + 1})" if recall else ""

    def _record(self, event: E) -> E:
        if isinstance(event, Result | User) and event.spill:
            event.original, self._spilled = self._spilled, None
        return super()._record(event)
