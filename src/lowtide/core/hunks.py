"""What changed in a file, for people: found, counted and written out in bounded time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple, cast

from msgspec import Struct

from lowtide.core.text import clean

MOST_LINES = 5000  # in the hunks of one file
CUT = "\\ The rest is not shown"

_CONTEXT = 3
_WINDOW = 500  # lines compared at a time; difflib is quadratic or worse
_WIDTH = 2000


Sign = Literal[" ", "-", "+"]


class Hunk(Struct, omit_defaults=True):
    """Changed lines of one file, with those around them. The starts count from 1."""

    path: str  # from the workspace, if it is inside
    old_start: int
    new_start: int
    lines: list[tuple[Sign, str]]
    cut: bool = False  # the file has more changes, past `MOST_LINES`


class Line(NamedTuple):
    """A line of a hunk. `number` is in the old file if the line was removed, else in the new."""

    sign: Sign
    number: int
    text: str


class _Change(NamedTuple):
    old: range
    new: range


def between(path: str, before: str, after: str) -> list[Hunk]:
    """The hunks that turn `before` into `after`. A change of line ends alone has none."""
    old, new = _lines(before), _lines(after)
    hunks: list[Hunk] = []
    allowed = MOST_LINES
    for group in _grouped(_changes(old, new)):
        hunk = _hunk(path, group, old, new)
        if len(hunk.lines) > allowed:
            hunk.lines, hunk.cut = hunk.lines[:allowed], True
        hunk.lines = [(sign, _shortened(text)) for sign, text in hunk.lines]
        hunks.append(hunk)
        allowed -= len(hunk.lines)
        if hunk.cut:
            break
    return hunks


def lines_changed(before: str, after: str) -> tuple[int, int]:
    """How many lines were added, and how many removed."""
    changes = list(_changes(_lines(before), _lines(after)))
    return sum(len(change.new) for change in changes), sum(len(change.old) for change in changes)


def numbered(hunk: Hunk) -> Iterator[Line]:
    old, new = hunk.old_start, hunk.new_start
    for sign, text in hunk.lines:
        yield Line(sign, old if sign == "-" else new, text)
        if sign != "+":
            old += 1
        if sign != "-":
            new += 1


def count(hunks: Iterable[Hunk], sign: Literal["+", "-"]) -> int:
    return sum(1 for hunk in hunks for each, _ in hunk.lines if each == sign)


def side(hunk: Hunk, sign: Literal["+", "-"]) -> str:
    """The hunk's text after the change (+), or before it (-)."""
    return "".join(f"{text}\n" for each, text in hunk.lines if each in (" ", sign))


def heading(hunk: Hunk) -> str:
    def span(start: int, other: Sign) -> str:
        length = sum(1 for sign, _ in hunk.lines if sign != other)
        return f"{start},{length}" if length else f"{start - 1},0"

    return f"@@ -{span(hunk.old_start, '+')} +{span(hunk.new_start, '-')} @@"


def unified(hunks: Iterable[Hunk]) -> str:
    lines = []
    for path, group in groupby(hunks, lambda hunk: hunk.path):
        lines += [f"--- a/{path}", f"+++ b/{path}"]
        for hunk in group:
            lines += [heading(hunk), *(sign + text for sign, text in hunk.lines)]
            if hunk.cut:
                lines.append(CUT)
    return "\n".join(lines)


def from_format_1(diff: str) -> list[Hunk]:
    """Format 1 logged a change as the text of a unified diff."""
    first, *lines = diff.split("\n")
    hunks: list[Hunk] = []
    for line in lines:
        if starts := re.match(r"@@ -(\d{1,9}),\d+ \+(\d{1,9})", line):
            old, new = (max(1, int(start)) for start in starts.groups())
            hunks.append(Hunk(first.removeprefix("--- a/"), old, new, []))
        elif hunks and line.startswith((" ", "-", "+")):
            hunks[-1].lines.append((cast(Sign, line[0]), line[1:]))
        elif hunks:
            hunks[-1].cut = True
    return hunks


def _lines(text: str) -> list[str]:
    text = text.replace("\r\n" if "\n" in text else "\r", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def _changes(old: list[str], new: list[str]) -> Iterator[_Change]:
    """Each run of lines that differ, in order."""
    same_end = _alike(reversed(old), reversed(new))
    a = b = 0
    while True:
        while a < len(old) and b < len(new) and old[a] == new[b]:
            a, b = a + 1, b + 1
        same_end = min(same_end, len(old) - a, len(new) - b)
        rest = _Change(range(a, len(old) - same_end), range(b, len(new) - same_end))
        if not rest.old or not rest.new:
            yield from [rest] if rest.old or rest.new else []
            return
        window = _Change(rest.old[:_WINDOW], rest.new[:_WINDOW])
        changes, a, b = _compare(window, old, new)
        yield from changes


def _compare(window: _Change, old: list[str], new: list[str]) -> tuple[list[_Change], int, int]:
    """The changes up to the window's last lines in common, and where those lines end."""
    from difflib import SequenceMatcher

    first_old, first_new = window.old.start, window.new.start
    matcher = SequenceMatcher(
        None, old[first_old : window.old.stop], new[first_new : window.new.stop]
    )
    changes, a, b = [], first_old, first_new
    for match in matcher.get_matching_blocks()[:-1]:
        changes.append(_Change(range(a, first_old + match.a), range(b, first_new + match.b)))
        a, b = first_old + match.a + match.size, first_new + match.b + match.size
    return (changes, a, b) if changes else ([window], window.old.stop, window.new.stop)


def _alike(old: Iterable[str], new: Iterable[str]) -> int:
    lines = 0
    for one, other in zip(old, new, strict=False):
        if one != other:
            break
        lines += 1
    return lines


def _grouped(changes: Iterable[_Change]) -> Iterator[list[_Change]]:
    """Changes whose context would touch share a hunk."""
    group: list[_Change] = []
    for change in changes:
        if group and change.old.start - group[-1].old.stop > 2 * _CONTEXT:
            yield group
            group = []
        group.append(change)
        if len(group) > MOST_LINES:  # more than will be shown
            break
    if group:
        yield group


def _hunk(path: str, group: Sequence[_Change], old: list[str], new: list[str]) -> Hunk:
    context = min(_CONTEXT, group[0].old.start)
    at = group[0].old.start - context
    hunk = Hunk(path, old_start=at + 1, new_start=group[0].new.start - context + 1, lines=[])
    for change in group:
        hunk.lines += [(" ", line) for line in old[at : change.old.start]]
        hunk.lines += [("-", old[number]) for number in change.old]
        hunk.lines += [("+", new[number]) for number in change.new]
        at = change.old.stop
    hunk.lines += [(" ", line) for line in old[at : at + _CONTEXT]]
    return hunk


def _shortened(line: str) -> str:
    return clean(line if len(line) <= _WIDTH else line[:_WIDTH] + "…")
