"""Markdown as it streams in. A row is final once it is returned, so no text is printed twice.

Of the lines that are printed, only those that open the blocks still in progress are kept and
parsed again. The work therefore follows the length of the reply, whatever its shape.
"""

import re

from lowtide.core.layout import line_ends
from lowtide.terminal.blocks import Block, blocks_of
from lowtide.terminal.highlight import Code, inline
from lowtide.terminal.rows import (
    ACCENT,
    BOLD,
    DIM,
    ScreenRow,
    Styled,
    lines_of,
    safe,
    sliced,
    text_of,
    width_of,
    wrapped,
)
from lowtide.terminal.tables import tabulated

_LONGEST = 2_000  # characters of a line, or of a paragraph, that are held back
_LONGEST_TABLE = 100  # lines that are held back, to be aligned together
_PREVIEWED = 10  # rows of a table
_PIECE = 200  # characters; the screen cannot keep a tall live area in place through a resize
_OPENERS = re.compile(r"[*`\[<|]|~~|\b_")
_BREAKS = re.compile(r"[ ，。；、](?=[^\W\d_])")  # before a letter, which starts no block
_INDENT = re.compile(r"[ >]{0,40}")
_PLAN_TAGS = ("<plan>", "</plan>")  # they show as rules
_FENCES = re.compile(r"```|~~~")


class Markdown:
    """Give it text with `feed`, then `close` it. `width` may change at any time."""

    def __init__(self, width: int, style: str = "") -> None:
        self.width, self._style = width, style
        self._lines: list[str] = []
        self._printed = 0  # how many of them
        self._unfinished = ""
        self._head = 0  # characters that are printed of the paragraph that is held back
        self._arrived = 0  # characters since `_head` was last moved
        self._code = Code("")
        self._begun = self._gap = False

    def feed(self, text: str) -> list[ScreenRow]:
        *whole, last = (self._unfinished + text).split("\n")
        *more, self._unfinished = _broken(last)
        new = [piece for line in whole for piece in _broken(line)] + more
        self._lines += ("***" if line.strip() in _PLAN_TAGS else safe(line) for line in new)
        rows = self._settle(closing=False) if new else []
        self._arrived += len(text)
        return rows + self._settle_head() if self._arrived > _PIECE else rows

    def close(self) -> list[ScreenRow]:
        rows = self.feed("\n") if self._unfinished else []
        return rows + self._settle(closing=True)

    def preview(self) -> list[ScreenRow]:
        """What has come and is not final yet."""
        lines = self._so_far()
        pending = self._rows(lines, blocks_of(lines), len(lines), final=False)
        rows = [part for row in pending if row for part in wrapped(row, self.width)]
        return [[], *rows] if rows and self._gap else rows

    def _so_far(self) -> list[str]:
        telling = self._unfinished.strip(" >-=`~|:")  # marks alone may yet turn out to be anything
        return [*self._lines, safe(self._unfinished)] if telling else self._lines

    def _settle(self, *, closing: bool) -> list[ScreenRow]:
        lines, blocks = self._lines, blocks_of(self._lines)
        held = not closing and blocks and _may_change(blocks[-1], lines)
        until = max(self._printed, blocks[-1].start) if held else len(lines)
        rows = self._spaced(self._rows(lines, blocks[:-1] if held else blocks, until, final=True))
        context = _context(blocks[-1], lines[:until]) if blocks else []
        self._lines, self._printed = context + lines[until:], len(context)
        return rows

    def _settle_head(self) -> list[ScreenRow]:
        """Print the full rows of a paragraph in progress, up to any mark that is not closed yet."""
        self._arrived, blocks = 0, blocks_of(self._so_far())
        if not blocks or blocks[-1].kind != "paragraph":
            return []
        starts_here = blocks[-1].start == len(self._lines)
        earlier = self._settle(closing=True) if starts_here else []
        block = blocks_of(self._so_far())[-1]
        skipped = max(0, self._printed - block.start)
        text = self._unprinted(block, skipped, self._head)
        settled = _OPENERS.split(text_of(text), maxsplit=1)[0]
        last = settled.rpartition("\n")[2]
        ends = line_ends(last, self._text_width(block))
        rest = len(settled) - len(last) + max((start for _, start in ends), default=0)
        if not rest:
            return earlier
        done = sliced(text, 0, rest - 1 if settled[rest - 1] == "\n" else rest)
        rows = self._wrapped(block, done, continued=bool(skipped or self._head))
        self._head += rest
        return earlier + self._spaced([*rows])

    def _rows(
        self, lines: list[str], blocks: list[Block], until: int, *, final: bool
    ) -> list[ScreenRow | None]:
        """The rows of the lines that are not yet printed, up to `until`. A blank line is None."""
        rows, at, head = list[ScreenRow | None](), self._printed, self._head
        for block in blocks:
            if block.end > at:
                rows += map(self._outside_blocks, lines[at : block.start])
                rows += self._block(block, lines, max(0, at - block.start), head, final=final)
                at, head = block.end, 0
        if final:
            self._head = head
        return [*rows, *map(self._outside_blocks, lines[at:until])]

    def _outside_blocks(self, line: str) -> ScreenRow | None:
        """Such as an item with nothing in it."""
        return [(self._style, line)] if line.strip(" >") else None

    def _block(
        self, block: Block, lines: list[str], skipped: int, head: int, *, final: bool
    ) -> list[ScreenRow]:
        """`skipped` of its lines have been printed, and then `head` characters."""
        match block.kind:
            case "fence":
                return self._fenced(block, skipped, final=final)
            case "code":
                return [[(self._style, line)] for line in block.text.split("\n")[skipped:-1]]
            case "rule":
                return [[*block.first_margin, (DIM, "─" * min(self.width, 40))]]
            case "table":
                count = block.end - block.start
                skipped = skipped if final else max(skipped, count - _PREVIEWED)
                source = lines[block.start : block.end]
                return tabulated(block, source, skipped, self.width, self._style)
        text = self._unprinted(block, skipped, head)
        return self._wrapped(block, text, continued=bool(skipped or head)) if text else []

    def _unprinted(self, block: Block, skipped: int, head: int) -> Styled:
        style = f"{self._style} {BOLD} {ACCENT}" if block.kind == "heading" else self._style
        source = "\n".join(block.text.split("\n")[skipped:]).lstrip()
        return sliced(inline(source, style), head, None)

    def _wrapped(self, block: Block, text: Styled, *, continued: bool) -> list[ScreenRow]:
        rows = list[ScreenRow]()
        for line in lines_of(text):
            first = block.margin if rows or continued else block.first_margin
            rows += wrapped(line, self.width, first, block.margin)
        return rows

    def _text_width(self, block: Block) -> int:
        return max(2, self.width - width_of(block.margin))

    def _fenced(self, block: Block, skipped: int, *, final: bool) -> list[ScreenRow]:
        """Code is neither indented nor wrapped, so that it can be copied from the screen."""
        code, rows = block.text.split("\n")[:-1], list[ScreenRow]()
        if not skipped:
            rows.append([*_unless_blank(block.first_margin), (DIM, block.fence + block.info)])
            if final:
                self._code = Code(block.info.strip().partition(" ")[0])
        for line in code[max(0, skipped - 1) :]:
            coloured = self._code.row(line) if final else [("", line)]
            rows.append([(f"{self._style} {style}", text) for style, text in coloured])
        if block.end - block.start > len(code) + 1:
            rows.append([*_unless_blank(block.margin), (DIM, block.fence)])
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


def _unless_blank(margin: ScreenRow) -> ScreenRow:
    return margin if text_of(margin).strip() else []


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
