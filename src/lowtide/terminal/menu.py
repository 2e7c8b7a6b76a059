"""The ways to answer: pick from a list, choose a numbered answer, or write a line."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar
from unicodedata import normalize

from lowtide.core.layout import cells, clip
from lowtide.terminal.rows import ACCENT, BOLD, DIM, ScreenRow, block, clipped, wrapped

T = TypeVar("T")
Entry = tuple[str, str]  # a label, and a remark beside it

QUIET = 0.6  # seconds with no key, after which the user is taken to have seen a question
_SHOWN = 8
_CHOSEN = f"{BOLD} {ACCENT}"


def listing(
    entries: Sequence[Entry], chosen: int | None, width: int, most: int = _SHOWN
) -> list[ScreenRow]:
    """The entries around the chosen one. Labels give way to remarks, up to half of the width."""
    top = max(0, min((chosen or 0) - most // 2, len(entries) - most))
    shown = entries[top : top + most]
    labels = max((cells(label) for label, _ in shown), default=0)
    remarks = max((cells(remark) for _, remark in shown), default=0)
    column = min(labels, max(width // 2, width - remarks - 4))
    rows = []
    for index, (label, remark) in enumerate(shown, top):
        style, mark = (_CHOSEN, "❯") if index == chosen else ("", " ")
        label = clip(label, column)
        gap = " " * (column - cells(label) + 2) if remark else ""
        rows.append(clipped([(style, f"{mark} {label}"), (DIM, gap + remark)], width))
    if len(entries) > most:
        rows.append([(DIM, f"  {0 if chosen is None else chosen + 1} of {len(entries)}")])
    return rows


class Menu(ABC, Generic[T]):
    """A question on the screen. It is answered in the editor, and `answer` is None if it is not."""

    hint: str

    def __init__(self, title: str) -> None:
        self.title = title
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    @abstractmethod
    def enter(self, text: str) -> bool:
        """Enter is pressed with `text` in the editor. Say whether that was meant for the menu."""

    def typed(self, text: str) -> None:
        """The editor's text has changed."""

    def move(self, by: int) -> None:
        """Up or Down is pressed."""

    def rows(self, width: int) -> list[ScreenRow]:
        return block(self.title, BOLD, width)

    def decide(self, answer: T | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


class TextField(Menu[str]):
    hint = "enter to answer · esc to go back"

    def enter(self, text: str) -> bool:
        self.decide(text)
        return True


class Picker(Menu[int]):
    """A list that the user has asked for. Typing narrows it."""

    hint = "↑↓ or type to narrow · enter to choose · esc to go back"

    def __init__(self, title: str, entries: Sequence[Entry], shown: int) -> None:
        super().__init__(title)
        self._entries, self._shown = entries, shown
        self.typed("")

    def enter(self, text: str) -> bool:
        if self._matching:
            self.decide(self._matching[self._at])
        return True

    def typed(self, text: str) -> None:
        wanted, entries = text.strip().lower(), enumerate(self._entries)
        self._matching = [index for index, entry in entries if wanted in " ".join(entry).lower()]
        self._at = 0

    def move(self, by: int) -> None:
        self._at = (self._at + by) % max(1, len(self._matching))

    def rows(self, width: int) -> list[ScreenRow]:
        entries = [self._entries[index] for index in self._matching]
        found = listing(entries, self._at, width, self._shown)
        return super().rows(width) + (found or [[(DIM, "  No match")]])


class Numbered(Menu[int]):
    """It comes unasked, perhaps in the middle of typing, so no single key answers it.

    It has no default. After a pause, an arrow or a number alone chooses, and Enter confirms.
    Whatever else is typed is a message like any other. Up and Enter may be meant for an earlier
    prompt, so Up goes first to the answer at the place `harmless`.
    """

    hint = "a number or ↑↓, then enter · esc to interrupt"

    def __init__(
        self, title: str, labels: Sequence[str], aliases: Mapping[str, int], *, harmless: int
    ) -> None:
        super().__init__(title)
        self._labels, self._harmless = labels, harmless
        self._shortcuts = {str(index + 1): index for index in range(len(labels))} | dict(aliases)
        self._chosen: int | None = None
        self._seen = False  # the editor's text was begun after a pause
        self._text, self._disturbed = "", time.monotonic()

    def is_shortcut(self, text: str) -> bool:
        return self._named(text) is not None

    def enter(self, text: str) -> bool:
        chosen = self._named(text) if self._chosen is None and self._paused else self._chosen
        if chosen is not None:
            self.decide(chosen)
        meant = chosen is not None or self.is_shortcut(text)
        self._text, self._disturbed = text if meant else "", time.monotonic()
        return meant

    def typed(self, text: str) -> None:
        if not self._text:
            self._seen = self._paused
        self._chosen = self._named(text) if self._seen else None
        self._text, self._disturbed = text, time.monotonic()

    def move(self, by: int) -> None:
        if self._chosen is not None:
            self._chosen = (self._chosen + by) % len(self._labels)
        elif self._paused and "\n" not in self._text:  # there, an arrow is meant for the text
            self._chosen = 0 if by > 0 else self._harmless

    def rows(self, width: int) -> list[ScreenRow]:
        """The answers are wrapped and never cut, since one says what it grants."""
        rows, usual = super().rows(width), "" if self._paused else DIM
        for index, label in enumerate(self._labels):
            style, mark = (_CHOSEN, "❯") if index == self._chosen else (usual, " ")
            rows += wrapped([(style, label)], width, [(style, f"{mark} {index + 1}  ")])
        return rows

    @property
    def _paused(self) -> bool:
        return time.monotonic() - self._disturbed >= QUIET

    def _named(self, text: str) -> int | None:
        # An input method for Chinese may give a full-width digit.
        return self._shortcuts.get(normalize("NFKC", text).strip().lower())
