"""Lists to choose from: completions, sessions to resume, and the answers to an approval."""

import asyncio
import time
from collections.abc import Sequence

from lowtide.insight.layout import cells
from lowtide.terminal.rows import ACCENT, BOLD, DIM, Row, clipped, wrapped

Entry = tuple[str, str]  # a label, and a remark beside it

_SHOWN = 8
QUIET = 0.6  # seconds with no key after which a question takes an answer


def listing(entries: Sequence[Entry], chosen: int | None, width: int) -> list[Row]:
    """The entries around the chosen one."""
    top = max(0, min((chosen or 0) - _SHOWN // 2, len(entries) - _SHOWN))
    shown = entries[top : top + _SHOWN]
    column = min(width // 2, max((cells(label) for label, _ in shown), default=0))
    rows = []
    for index, (label, remark) in enumerate(shown, top):
        lead = (f"{BOLD} {ACCENT}", f"❯ {label}") if index == chosen else ("", f"  {label}")
        gap = " " * (max(0, column - cells(label)) + 2) if remark else ""
        rows.append(clipped([lead, (DIM, gap + remark)], width))
    if len(entries) > _SHOWN:
        rows.append([(DIM, f"  {0 if chosen is None else chosen + 1} of {len(entries)}")])
    return rows


class Menu:
    """A choice that the user has yet to make. `answer` gets its index, or None."""

    def __init__(self, title: str, entries: Sequence[Entry]) -> None:
        self.title, self.entries = title, entries
        self.chosen: int | None = None
        self.answer: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()

    @property
    def offered(self) -> Sequence[int]:
        return range(len(self.entries))

    def typed(self, draft: str) -> None:
        """The user has changed the draft."""

    def move(self, by: int) -> None:
        if count := len(self.offered):
            self.chosen = min(by, 0) % count if self.chosen is None else (self.chosen + by) % count

    def decide(self, index: int | None) -> None:
        if not self.answer.done():
            self.answer.set_result(index)

    def rows(self, width: int) -> list[Row]:
        entries = [self.entries[index] for index in self.offered]
        return wrapped([(BOLD, self.title)], width) + listing(entries, self.chosen, width)


class Picker(Menu):
    """Typing narrows the list."""

    def __init__(self, title: str, entries: Sequence[Entry]) -> None:
        super().__init__(title, entries)
        self.typed("")

    @property
    def offered(self) -> Sequence[int]:
        return self._matching

    def typed(self, draft: str) -> None:
        wanted, entries = draft.strip().lower(), enumerate(self.entries)
        self._matching = [index for index, entry in entries if wanted in " ".join(entry).lower()]
        self.chosen = 0 if self._matching else None


class Question(Menu):
    """It may appear in the middle of typing, so it has no default and waits for a pause."""

    def __init__(self, title: str, entries: Sequence[Entry]) -> None:
        super().__init__(title, entries)
        self.typed("")

    @property
    def ready(self) -> bool:
        return time.monotonic() - self._disturbed >= QUIET

    def typed(self, draft: str) -> None:
        self.chosen, self._disturbed = None, time.monotonic()

    def move(self, by: int) -> None:
        if self.ready:
            super().move(by)

    def rows(self, width: int) -> list[Row]:
        rows = super().rows(width)
        return rows if self.ready else [[(DIM, text) for _, text in row] for row in rows]
