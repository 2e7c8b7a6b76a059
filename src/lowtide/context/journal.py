"""The engine's only door to the world: a log, a place for large content, and a clock."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from lowtide.context.markers import escaped
from lowtide.context.view import View
from lowtide.core.events import Logged, Note
from lowtide.core.live import Emit, Live
from lowtide.core.text import clean
from lowtide.core.tokens import message_tokens

E = TypeVar("E", bound=Logged)


class Content(Protocol):
    """Bytes that may be too many to hold in memory."""

    @property
    def size(self) -> int: ...

    @property
    def partial(self) -> bool:
        """Whether more was produced than could be held."""

    def read(self, offset: int, length: int) -> bytes: ...

    def keep(self) -> str:
        """Store it with the session and return its path, or raise `OSError`."""


class Journal(ABC):
    """Numbers each event, records it, folds it into `view` and tells the listeners."""

    has_files = True  # whether the model's tools can open what is kept

    def __init__(self, clock: Callable[[], float], view: View | None = None) -> None:
        self.clock = clock
        self.view = view or View()
        self.listeners: list[Emit] = []

    def append(self, event: E) -> E:
        event.seq, event.time = self.view.seq + 1, round(self.clock(), 3)
        event = self._record(event)
        self.view.apply(event)
        self.emit(event)
        return event

    def emit(self, event: Live) -> None:
        for listener in tuple(self.listeners):
            listener(event)

    def note(
        self, text: str, key: str | None = None, *, shown: bool = True, vital: bool = False
    ) -> None:
        """Tell the model something without touching the cached prefix. See `Note`."""
        text = clean(f"<harness>\n{escaped(text)}\n</harness>") if text else ""
        held = self.view.notes.get(key) if key else None
        if text != (held.text if held else ""):
            self.append(Note(text, message_tokens(text), key, shown=shown, vital=vital))

    def find(self, seq: int) -> Logged | None:
        return next((event for event in self.events() if event.seq == seq), None)

    @abstractmethod
    def events(self, words: Sequence[str] = ()) -> Iterator[Logged]:
        """The log from its start. Events that hold no spill and lack a word may be passed over."""

    @abstractmethod
    def hold(self, text: str) -> Content:
        """Wrap `text` so that it can be kept."""

    @abstractmethod
    def stored(self, path: str) -> Content:
        """What was kept at `path`, or raise `OSError`."""

    @abstractmethod
    def _record(self, event: E) -> E:
        """Make the event last, and return it as recorded."""


class Bytes:
    """Content that is in memory. `shelf` is where it is kept."""

    partial = False

    def __init__(self, data: bytes, shelf: dict[str, "Bytes"] | None = None) -> None:
        self._data, self._shelf = data, {} if shelf is None else shelf
        self.size = len(data)

    def read(self, offset: int, length: int) -> bytes:
        return self._data[offset : offset + length]

    def keep(self) -> str:
        path = f"memory:{len(self._shelf) + 1}"
        self._shelf[path] = self
        return path


class MemoryJournal(Journal):
    """A session that touches no disk, for replays and for hosts that keep their own history."""

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self._events: list[Logged] = []
        self._shelf: dict[str, Bytes] = {}

    def events(self, words: Sequence[str] = ()) -> Iterator[Logged]:
        return iter(self._events)

    def hold(self, text: str) -> Content:
        return Bytes(text.encode(errors="replace"), self._shelf)

    def stored(self, path: str) -> Content:
        return self._shelf[path]

    def _record(self, event: E) -> E:
        self._events.append(event)
        return event
