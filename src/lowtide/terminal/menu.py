"""Lists to choose from: completions, sessions to resume, and the answers to an approval."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from lowtide.core.layout import cells
from lowtide.terminal.rows import ACCENT, BOLD, DIM, ScreenRow, clipped, wrapped

Entry = tuple[str, str]  # a label, and a remark beside it

_SHOWN = 8
_CHOSEN = f"{BOLD} {ACCENT}"
QUIET = 0.6  # seconds with no key after which a question takes an answer


def listing(entries: Sequence[Entry], chosen: int | None, width: int) -> list[ScreenRow]:
    """The entries around the chosen one."""
    top = max(0, min((chosen or 0) - _SHOWN // 2, len(entries) - _SHOWN))
    shown = entries[top : top + _SHOWN]
    column = min(width // 2, max((cells(label) for label, _ in shown), default=0))
    rows = []
    for index, (label, remark) in enumerate(shown, top):
        lead = (_CHOSEN, f"❯ {label}") if index == chosen else ("", f"  {label}")
        gap = " " * (max(0, column - cells(label)) + 2) if remark else ""
        rows.append(clipped([lead, (DIM, gap + remark)], width))
    if len(entries) > _SHOWN:
        rows.append([(DIM, f"  {0 if chosen is None else chosen + 1} of {len(entries)}")])
    return rows


class Menu(ABC):
    """A choice that the user has yet to make. `answer` gets its index, or None."""

    def __init__(self, count: int) -> None:
        self.offered: Sequence[int] = range(count)
        self.chosen: int | None = None  # a place in `offered`
        self.answer: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self.typed("")

    @abstractmethod
    def typed(self, draft: str) -> None:
        """The user has changed the draft."""

    @abstractmethod
    def rows(self, width: int) -> list[ScreenRow]: ...

    def move(self, by: int) -> None:
        if count := len(self.offered):
            self.chosen = min(by, 0) % count if self.chosen is None else (self.chosen + by) % count

    def decide(self, index: int | None) -> None:
        if not self.answer.done():
            self.answer.set_result(index)


class Picker(Menu):
    """Typing narrows the list."""

    def __init__(self, title: str, entries: Sequence[Entry]) -> None:
        self._title, self._entries = title, entries
        super().__init__(len(entries))

    def typed(self, draft: str) -> None:
        wanted, entries = draft.strip().lower(), enumerate(self._entries)
        self.offered = [index for index, entry in entries if wanted in " ".join(entry).lower()]
        self.chosen = 0 if self.offered else None

    def rows(self, width: int) -> list[ScreenRow]:
        entries = [self._entries[index] for index in self.offered]
        found = listing(entries, self.chosen, width) or [[(DIM, "  No match")]]
        return wrapped([(BOLD, self._title)], width) + found


class Question(Menu):
    """It may appear in the middle of typing, so it has no default and waits for a pause."""

    def __init__(self, title: str, labels: Sequence[str]) -> None:
        self._title, self._labels = title, labels
        super().__init__(len(labels))

    @property
    def ready(self) -> bool:
        return time.monotonic() - self._disturbed >= QUIET

    def typed(self, draft: str) -> None:
        self.chosen, self._disturbed = None, time.monotonic()

    def move(self, by: int) -> None:
        if self.ready:
            super().move(by)

    def rows(self, width: int) -> list[ScreenRow]:
        """The answers are wrapped and never cut, since one says what it grants."""
        rows, usual = wrapped([(BOLD, self._title)], width), "" if self.ready else DIM
        for index, label in enumerate(self._labels):
            style, mark = (_CHOSEN, "❯") if index == self.chosen else (usual, " ")
            rows += wrapped([(style, label)], width, [(style, f"{mark} {index + 1}  ")])
        return rows
