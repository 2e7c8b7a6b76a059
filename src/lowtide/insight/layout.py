"""Plain text in columns. Whatever passes through here is safe to print to a terminal."""

import re
from collections.abc import Sequence
from unicodedata import combining, east_asian_width

from lowtide.core.text import clean, inert

# A line may break after any Han character, unless closing punctuation follows.
_PIECES = re.compile(r"\s*(?:[\u3000-\uffff]|[^\s\u3000-\uffff]+)[，。；：、）]*")


def cells(text: str) -> int:
    """The columns that `text` takes: two for a Han character."""
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in text)


def clip(text: str, width: int) -> str:
    text = re.sub(r"[\t\n]", " ", inert(clean(text)))
    if cells(text) <= width:
        return text
    text = text[: max(0, width - 1)]
    while cells(text) >= max(1, width):
        text = text[:-1]
    return f"{text}…" if width > 0 else ""


def wrap(text: str, width: int, first: str = "", rest: str | None = None) -> list[str]:
    """Lines that start with `first`, and then with `rest` or as many blanks."""
    rest = " " * cells(first) if rest is None else rest
    lines = [first]
    for piece in _PIECES.findall(clip(text, 2_000)):
        if cells(lines[-1] + piece) > width and lines[-1] not in (first, rest):
            lines.append(rest + piece.lstrip())
        else:
            lines[-1] += piece
    return [clip(line, width) for line in lines]


def table(rows: Sequence[Sequence[str] | str], width: int, left: Sequence[int] = ()) -> list[str]:
    """Columns are set right, but for those in `left`. A row that is one string spans them all."""
    grid = [row for row in rows if not isinstance(row, str)]
    sizes = [max(map(cells, column)) for column in zip(*grid, strict=True)]
    lefts = {index % len(sizes) for index in left}

    def line(row: Sequence[str], gap: str) -> str:
        blanks = (" " * (size - cells(cell)) for cell, size in zip(row, sizes, strict=True))
        padded = (
            cell + blank if index in lefts else blank + cell
            for index, (cell, blank) in enumerate(zip(row, blanks, strict=True))
        )
        return gap.join(padded).rstrip()

    # A last column of prose may be cut, and figures may not, so they close up to leave it room.
    needed = sum(sizes[:-1]) + (min(sizes[-1], 24) if -1 in left else sizes[-1])
    gap = "  " if needed + 2 * len(sizes) <= width else " "
    return [clip(row if isinstance(row, str) else line(row, gap), width) for row in rows]
