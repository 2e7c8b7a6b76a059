"""Markdown as it streams in. A row is final once it is returned, so no text is printed twice.

Of the lines that are printed, only those that open the blocks still in progress are kept and
parsed again. The work therefore follows the length of the reply, whatever its shape.
"""

import re

from lowtide.terminal.blocks import Block, blocks_of
from lowtide.terminal.highlight import Code, inline
from lowtide.terminal.rows import ACCENT, BOLD, DIM, ScreenRow, safe, wrapped
from lowtide.terminal.tables import tabulated

_LONGEST = 2_000  # characters of a line, or of a paragraph, that are held back
_LONGEST_TABLE = 100  # lines that are held back, to be aligned together
_PREVIEWED = 10  # rows of a table
_BREAKS = re.compile(r"[ ，。；、](?=[^\W\d_])")  # before a letter, which starts no block
_INDENT = re.compile(r"[ >]{0,40}")
_FENCES = re.compile(r"```|~~~")


class Markdown:
    """Give it text with `feed`, then `close` it. `width` may change at any time."""

    def __init__(self, width: int, style: str = "") -> None:
        self.width, self._style = width, style
        self._lines: list[str] = []
        self._printed = 0  # how many of them
        self._unfinished = ""
        self._code = Code("")
        self._begun = self._gap = False

    def feed(self, text: str) -> list[ScreenRow]:
        *whole, last = (self._unfinished + text).split("\n")
        *more, self._unfinished = _broken(last)
        new = [piece for line in whole for piece in _broken(line)] + more
        self._lines += map(safe, new)
        return self._settle(closing=False) if new else []

    def close(self) -> list[ScreenRow]:
        rows = self.feed("\n") if self._unfinished else []
        return rows + self._settle(closing=True)

    def preview(self) -> list[ScreenRow]:
        """What has come and is not final yet."""
        telling = self._unfinished.strip(" >-=`~")  # marks alone may yet turn out to be anything
        lines = [*self._lines, safe(self._unfinished)] if telling else self._lines
        rows = self._rows(lines, blocks_of(lines), len(lines), final=False)
        rows = [part for row in rows if row for part in wrapped(row, self.width)]
        return [[], *rows] if rows and self._gap else rows

    def _settle(self, *, closing: bool) -> list[ScreenRow]:
        lines, blocks = self._lines, blocks_of(self._lines)
        held = not closing and blocks and _may_change(blocks[-1], lines)
        until = max(self._printed, blocks[-1].start) if held else len(lines)
        rows = self._spaced(self._rows(lines, blocks[:-1] if held else blocks, until, final=True))
        context = _context(blocks[-1], lines[:until]) if blocks else []
        self._lines, self._printed = context + lines[until:], len(context)
        return rows

    def _rows(
        self, lines: list[str], blocks: list[Block], until: int, *, final: bool
    ) -> list[ScreenRow | None]:
        """The rows of the lines that are not yet printed, up to `until`. A blank line is None."""
        rows, at = list[ScreenRow | None](), self._printed
        for block in blocks:
            if block.end > at:
                rows += map(self._outside_blocks, lines[at : block.start])
                rows += self._block(block, lines, skipped=max(0, at - block.start), final=final)
                at = block.end
        return [*rows, *map(self._outside_blocks, lines[at:until])]

    def _outside_blocks(self, line: str) -> ScreenRow | None:
        """Such as an item with nothing in it."""
        return [(self._style, line)] if line.strip(" >") else None

    def _block(
        self, block: Block, lines: list[str], *, skipped: int, final: bool
    ) -> list[ScreenRow]:
        """`skipped` of its lines have been printed."""
        first = block.margin if skipped else block.first_margin
        match block.kind:
            case "fence":
                return self._fenced(block, skipped, final=final)
            case "code":
                return [[(self._style, line)] for line in block.text.split("\n")[skipped:-1]]
            case "rule":
                return [[*first, (DIM, "─" * min(self.width, 40))]]
            case "table":
                count = block.end - block.start
                skipped = skipped if final else max(skipped, count - _PREVIEWED)
                source = lines[block.start : block.end]
                return tabulated(block, source, skipped, self.width, self._style)
        style = f"{self._style} {BOLD} {ACCENT}" if block.kind == "heading" else self._style
        rows = list[ScreenRow]()
        if unprinted := block.text.split("\n")[skipped:]:
            for line in inline("\n".join(unprinted).lstrip(), style):
                rows += wrapped(line, self.width, block.margin if rows else first, block.margin)
        return rows

    def _fenced(self, block: Block, skipped: int, *, final: bool) -> list[ScreenRow]:
        """Code is neither indented nor wrapped, so that it can be copied from the screen."""
        code, rows = block.text.split("\n")[:-1], list[ScreenRow]()
        if not skipped:
            rows.append([*block.first_margin, (DIM, block.fence + block.info)])
            if final:
                self._code = Code(block.info.strip().partition(" ")[0])
        for line in code[max(0, skipped - 1) :]:
            coloured = self._code.row(line) if final else [("", line)]
            rows.append([(f"{self._style} {style}", text) for style, text in coloured])
        if block.end - block.start > len(code) + 1:
            rows.append([*block.margin, (DIM, block.fence)])
        return rows

    def _spaced(self, rows: list[ScreenRow | None]) -> list[ScreenRow]:
        """Blank lines count as one, and only once something follows them."""
        spaced = list[ScreenRow]()
        for row in rows:
            if row is None:
                self._gap = self._begun
            else:
                spaced += [[], row] if self._gap else [row]
                self._gap, self._begun = False, True
        return spaced


def _may_change(last: Block, lines: list[str]) -> bool:
    """Whether a line that is still to come could change how the last block looks."""
    if last.end < len(lines):
        return False
    if last.kind == "table":
        return last.end - last.start < _LONGEST_TABLE
    return last.kind == "paragraph" and len(last.text) < _LONGEST


def _context(last: Block, printed: list[str]) -> list[str]:
    """The few printed lines after which what follows parses as it does after all of them."""
    own = {last.start, last.end - 1}
    if last.kind == "table":
        own.add(last.start + 1)
    gaps = {at for at in (last.start - 1, len(printed) - 1) if at >= 0}
    context = []
    for at in sorted({*last.containers, *own, *gaps}):
        if at >= len(printed):
            break
        if at >= last.start or not printed[at].strip(" >"):
            context.append(printed[at])
        elif at in last.containers:  # a fence that opened on this line has been closed since
            context.append(_FENCES.sub("x", printed[at]))
    return context


def _broken(line: str) -> list[str]:
    """A line as lines that are short enough to parse again, broken between words if it has any."""
    pieces, start, indent = list[str](), 0, ""
    while len(line) - start > _LONGEST:
        limit = start + _LONGEST
        end = max((each.end() for each in _BREAKS.finditer(line, limit - 80, limit)), default=limit)
        pieces.append(indent + line[start:end])
        start, indent = end, found[0] if (found := _INDENT.match(line)) else ""
    return [*pieces, indent + line[start:]]
