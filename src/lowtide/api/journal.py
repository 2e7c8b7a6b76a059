"""A journal for a host that has no `read` tool, and whose history can be rewound."""

from collections.abc import Callable
from itertools import takewhile

from lowtide.context.journal import Bytes, Content, MemoryJournal
from lowtide.context.view import View
from lowtide.core.events import Checkpoint, Logged, Note, Reply, Result, Undo, User


class _Held(Bytes):
    def __init__(self, data: bytes, shelve: Callable[[Bytes], str]) -> None:
        super().__init__(data)
        self._shelve = shelve

    def keep(self) -> str:
        return self._shelve(self)


class HostJournal(MemoryJournal):
    """What is spilled is "stored at" the `recall` call that fetches it."""

    has_files = False

    def hold(self, text: str) -> Content:
        return _Held(text.encode(errors="replace"), self._shelve)

    def rewind(self, seq: int) -> None:
        """Forget the items from `seq` on. What was done since to earlier ones alone still holds.

        So a host that replaces its last message at each step does not pay for each fold again.
        """

        def holds(event: Logged) -> bool:
            if isinstance(event, Checkpoint):
                return event.through < seq
            return not isinstance(event, User | Note | Reply | Result)

        earlier = [event for event in self._events if event.seq < seq]
        later = takewhile(lambda e: not isinstance(e, Undo), self._events[len(earlier) :])
        for event in self._events[len(earlier) :]:
            if isinstance(event, User | Result) and event.spill:
                self._shelf.pop(event.spill.path, None)
        last, self._events = self.view.seq, [*earlier, *filter(holds, later)]
        self.view = View.of(self._events)
        self.view.seq = last  # an id that the model has seen never comes to mean something else

    def _shelve(self, held: Bytes) -> str:
        self._shelf[path := f"recall(id={self.view.seq + 1})"] = held
        return path
