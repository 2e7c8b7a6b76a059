"""Plain text in columns. Whatever passes through here is safe to print to a terminal."""

import re
from collections.abc import Iterator, Sequence
from unicodedata import combining, east_asian_width

from lowtide.core.text import clean, inert

# Chinese has no spaces: a line may end after any character that no closing mark follows.
_UNBROKEN = re.compile(r" +|[（《“]?(?:[\u2e80-\uffff]|[^ \u2e80-\uffff]+)[，。；：、！？）》”]*")


def cells(text: str) -> int:
    """The columns that `text` takes: two for a Han character."""
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(c) in "WF" else 1 for c in text if not combining(c))


def clip(text: str, width: int) -> str:
    text = re.sub(r"[\t\n]", " ", inert(clean(text)))
    if cells(text) <= width:
        return text
    text = text[: max(0, width - 1)]
    while cells(text) >= max(1, width):
        text = text[:-1]
    return f"{text}…" if width > 0 else ""


def line_ends(text: str, width: int) -> Iterator[tuple[int, int]]:
    """Where each line but the last ends, and where the next starts."""
    if cells(text) <= width:
        return
    used = inked = 0
    for found in _UNBROKEN.finditer(text):
        word, start = found[0], found.start()
        size = cells(word)
        if word[0] == " ":
            used += size
            continue
        if used and used + size > width and (size <= width or used >= width):
            yield inked, start
            used = 0
        if used + size <= width:
            used += size
        else:
            for at, character in enumerate(word, start):
                if used + cells(character) > width:
                    yield at, at
                    used = 0
                used += cells(character)
        inked = found.end()


def wrap(text: str, width: int, first: str = "", rest: str | None = None) -> list[str]:
    """Lines that start with `first`, and then with `rest` or as many blanks."""
    rest = " " * cells(first) if rest is None else rest
    text = clip(text, 2_000)
    lines, start = list[str](), 0
    for end, following in [*line_ends(text, max(2, width - cells(first))), (len(text), 0)]:
        lines.append((rest if lines else first) + text[start:end])
        start = following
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
