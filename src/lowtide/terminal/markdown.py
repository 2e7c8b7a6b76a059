"""Markdown as it streams in. A row is final once it is returned, so no text is rendered twice.

Only the unfinished line is drawn again, and its start is settled as soon as it grows long. The
work therefore follows the length of the reply, whatever its shape.
"""

import re

from lowtide.context.intake import level
from lowtide.terminal.highlight import Code, inline
from lowtide.terminal.rows import ACCENT, BOLD, DIM, Row, safe, width_of, wrapped

_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})\s*([\w+#-]*)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")
_START = re.compile(
    r"(?P<quote>(?: {0,3}> ?){0,8})(?P<indent> {0,24})"
    r"(?:(?P<heading>#{1,6} +)|(?P<bullet>[-*+] +)|(?P<number>\d{1,9}[.)] +))?"
)
_DIVIDER = re.compile(r"(?=.*-)[\s|:-]+")
_BARS = re.compile(r"(?<!\\)\|")
_PAUSES = re.compile(r"[ ，。；、]")
_PIECE = 400  # characters of an unfinished line that are settled at once
_LONGEST_SPAN = 2_000  # a line is cut here even inside emphasis or code
_LONGEST_TABLE = 200  # lines held back to be aligned together


class Markdown:
    """Give it text with `feed`, then `close` it. `width` may change at any time."""

    def __init__(self, width: int, style: str = "") -> None:
        self.width, self._style = width, style
        self._open = ""  # the unfinished line
        self._carried: tuple[Row, Row, str] | None = None  # of its settled part: see `_prose`
        self._fence, self._code = "", Code("")
        self._table: list[str] = []
        self._begun = self._gap = False

    def feed(self, text: str) -> list[Row]:
        rows = list[Row]()
        for start in range(0, len(text), _PIECE):
            *lines, self._open = (self._open + text[start : start + _PIECE]).split("\n")
            for line in lines:
                rows += self._line(safe(line))
            if len(self._open) > _PIECE:
                rows += self._settle()
        return rows

    def close(self) -> list[Row]:
        rows = self.feed("\n") if self._open or self._carried else []
        return rows + self._end_table()

    def preview(self) -> list[Row]:
        """What has come and is not final yet."""
        rows = self._tabulated(self._table[:2] + self._table[2:][-10:]) if self._table else []
        line = safe(self._open)
        if self._fence:
            rows += wrapped([(self._style, line)], self.width) if line else []
        elif (line.strip() or self._carried) and not self._in_table(line):
            rows += self._prose(line)[0]
        return [[], *rows] if rows and self._gap else rows

    def _line(self, line: str) -> list[Row]:
        if self._fence:
            if line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0]):
                self._fence = ""
                return [[(DIM, line)]]
            # Neither indented nor wrapped, so that it can be copied from the screen.
            return [[(f"{self._style} {style}", text) for style, text in self._code.row(line)]]
        if self._carried:
            rows, self._carried = self._prose(line)[0], None
            return self._spaced(rows)
        if self._in_table(line):
            self._table.append(line)
            return self._end_table() if len(self._table) >= _LONGEST_TABLE else []
        rows = self._end_table()
        if not line.strip():
            self._gap = self._begun
            return rows
        if fence := _FENCE.match(line):
            self._fence, self._code = fence[1], Code(fence[2])
            return rows + self._spaced([[(DIM, line)]])
        if _RULE.fullmatch(line):
            return rows + self._spaced([[(DIM, "─" * min(self.width, 40))]])
        return rows + self._spaced(self._prose(line)[0])

    def _prose(self, line: str) -> tuple[list[Row], tuple[Row, Row, str]]:
        """The rows; and, to go on from there, the last one's margin, its text and the style."""
        if self._carried:
            first, before, style = self._carried
            rest = first
        else:
            start, before, style = _START.match(line), [], self._style
            assert start  # every part of the pattern is optional
            margin = [(DIM, "│ " * start["quote"].count(">") + start["indent"])]
            mark = "• " if start["bullet"] else start["number"] or ""
            first, rest = [*margin, (style, mark)], [*margin, ("", " " * len(mark))]
            if start["heading"]:
                style = f"{style} {BOLD} {ACCENT}"
            line = line[start.end() :]
        rows = wrapped(before + inline(line, style), self.width, first, rest)
        margin = rest if len(rows) > 1 else first
        return rows, (margin, rows[-1][len(margin) :], style)

    def _settle(self) -> list[Row]:
        """Make final the start of a long unfinished line."""
        line, overdue = self._open, len(self._open) > _LONGEST_SPAN
        if self._fence or self._in_table(line):
            if not overdue:
                return []
            if self._fence:
                cut = _LONGEST_SPAN - _LONGEST_SPAN % min(self.width, _LONGEST_SPAN)
                self._open = line[cut:]
                return [[(self._style, line[:cut])]]
        cut = max((pause.end() for pause in _PAUSES.finditer(line, len(line) - 40)), default=0)
        start = line[:cut]
        spanning = start.count("`") % 2 or start.count("**") % 2 or start.count("*") % 2
        if spanning or not cut or start.count("[") > start.count("]"):
            if not overdue:
                return []
            cut = cut or len(line)
        rows, self._open = self._end_table(), line[cut:]
        settled, self._carried = self._prose(safe(line[:cut]))
        return rows + self._spaced(settled[:-1])

    def _in_table(self, line: str) -> bool:
        return not self._carried and line.lstrip().startswith("|")

    def _end_table(self) -> list[Row]:
        lines, self._table = self._table, []
        return self._spaced(self._tabulated(lines)) if lines else []

    def _tabulated(self, lines: list[str]) -> list[Row]:
        headed = len(lines) > 1 and bool(_DIVIDER.fullmatch(lines[1]))
        grid = [
            [
                inline(cell.strip().replace("\\|", "|"), BOLD if headed and not n else self._style)
                for cell in _BARS.split(line.strip().removesuffix("|"))[1:]
            ]
            for n, line in enumerate(lines)
            if not (headed and n == 1)
        ]
        count = max(map(len, grid))
        grid = [line + [[]] * (count - len(line)) for line in grid]
        sizes = [max(map(width_of, column)) for column in zip(*grid, strict=True)]
        widest = level(sizes, self.width - 2 * (count - 1))
        if widest < 4 or not count:  # columns this thin would be harder to read than the source
            return [row for line in lines for row in wrapped([("", line)], self.width)]
        sizes = [min(size, widest) for size in sizes]
        rows = list[Row]()
        for line in grid:
            parts = [wrapped(cell, size) for cell, size in zip(line, sizes, strict=True)]
            for depth in range(max(map(len, parts))):
                row = Row()
                for part, size in zip(parts, sizes, strict=True):
                    cell = part[depth] if depth < len(part) else []
                    row += [*cell, ("", " " * (size - width_of(cell) + 2))]
                rows.append(row[:-1])
            if headed and line is grid[0]:
                rows.append([(DIM, "  ".join("─" * size for size in sizes))])
        return rows

    def _spaced(self, rows: list[Row]) -> list[Row]:
        """Blank lines count as one, and only once something follows them."""
        if not rows:
            return rows
        gap, self._gap, self._begun = self._gap, False, True
        return [[], *rows] if gap else rows
