"""Rows of styled text: fitting them to a width, and printing them with nothing live in them."""

from collections.abc import Iterable

from prompt_toolkit.output import Output
from prompt_toolkit.output.plain_text import PlainTextOutput
from prompt_toolkit.renderer import print_formatted_text
from prompt_toolkit.styles import Style

from lowtide.core.layout import cells, clip, line_ends
from lowtide.core.text import clean, inert

Styled = list[tuple[str, str]]  # (style, text)
ScreenRow = Styled  # with no line break

# The terminal's own sixteen colours, which suit its background. No meaning rests on colour alone.
DIM, BOLD, ACCENT, GOOD, BAD, WARN = "dim", "bold", "ansicyan", "ansigreen", "ansired", "ansiyellow"

_NO_CLASSES = Style([])


def safe(text: str) -> str:
    return inert(clean(text)).expandtabs(4)


def text_of(row: ScreenRow) -> str:
    return "".join(text for _, text in row)


def width_of(row: ScreenRow) -> int:
    return cells(text_of(row))


def sliced(text: Styled, start: int, end: int | None) -> Styled:
    parts, at = Styled(), 0
    for style, part in text:
        if kept := part[max(0, start - at) : None if end is None else max(0, end - at)]:
            parts.append((style, kept))
        at += len(part)
    return parts


def lines_of(text: Styled) -> list[ScreenRow]:
    lines = [ScreenRow()]
    for style, part in text:
        first, *others = part.split("\n")
        lines[-1].append((style, first))
        lines += [[(style, other)] for other in others]
    return lines


def clipped(row: ScreenRow, width: int) -> ScreenRow:
    kept = []
    for style, text in row:
        kept.append((style, shown := clip(text[: width * 4 + 64], width)))
        width -= cells(shown)
    return kept


def wrapped(
    row: ScreenRow, width: int, first: ScreenRow | None = None, rest: ScreenRow | None = None
) -> list[ScreenRow]:
    """Rows within `width` that start with `first`, and then with `rest` or as many blanks."""
    first = first or []
    rest = [("", " " * width_of(first))] if rest is None else rest
    row = [(style, safe(text).replace("\n", " ")) for style, text in row]
    rows, start = list[ScreenRow](), 0
    for end, following in line_ends(text_of(row), max(2, width - width_of(first))):
        rows.append([*(rest if rows else first), *sliced(row, start, end)])
        start = following
    return [*rows, [*(rest if rows else first), *sliced(row, start, None)]]


def block(text: str, style: str, width: int, first: ScreenRow | None = None) -> list[ScreenRow]:
    """Text of many lines. `first` marks the first, and the others hang below it."""
    rows, hanging = list[ScreenRow](), [("", " " * width_of(first or []))]
    for line in text.split("\n"):
        rows += wrapped([(style, line)], width, hanging if rows else first)
    return rows


def printable(rows: Iterable[ScreenRow]) -> Styled:
    """As one text, with a line break after each row."""
    parts = Styled()
    for row in rows:
        parts += [(style, safe(text)) for style, text in row]
        parts.append(("", "\n"))
    return parts


def paint(output: Output, rows: Iterable[ScreenRow]) -> None:
    fragments = printable(rows)
    if isinstance(output, PlainTextOutput):  # which would otherwise be sent CRLF
        output.write(text_of(fragments))
        output.flush()
    else:
        print_formatted_text(output, [*fragments], _NO_CLASSES)
