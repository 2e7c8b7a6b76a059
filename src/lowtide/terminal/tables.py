"""A Markdown table in columns that fit the screen."""

import re

from lowtide.context.fairness import level
from lowtide.terminal.blocks import Block
from lowtide.terminal.highlight import inline
from lowtide.terminal.rows import BOLD, DIM, ScreenRow, width_of, wrapped

_BARS = re.compile(r"(?<!\\)\|")
_GAP = 2
_THINNEST = 4  # thinner columns would be harder to read than the source


def tabulated(
    table: Block, source: list[str], skipped: int, width: int, style: str
) -> list[ScreenRow]:
    """The rows for all but the first `skipped` lines of its source."""
    heading, *body = table.cells
    grid = [[inline(cell, BOLD) for cell in heading]]
    grid += [[inline(cell, style) for cell in line] for line in body[max(0, skipped - 2) :]]
    sizes = [max(map(width_of, column)) for column in zip(*grid, strict=True)]
    widest = level(sizes, width - width_of(table.margin) - _GAP * (len(sizes) - 1))
    # The parser drops the cells of a line that has more than the heading.
    overfull = any(len(_BARS.findall(line.strip(" >|"))) >= len(sizes) for line in source[2:])
    if overfull or widest < min(_THINNEST, max(sizes)):
        return [row for line in source[skipped:] for row in wrapped([(style, line)], width)]
    sizes = [min(size, widest) for size in sizes]
    rows = [row for line in grid[1:] for row in _side_by_side(line, sizes)]
    if not skipped:
        rule = [(DIM, (" " * _GAP).join("─" * size for size in sizes))]
        rows = [*_side_by_side(grid[0], sizes), rule, *rows]
    return [[*table.margin, *row] for row in rows]


def _side_by_side(cells: list[ScreenRow], sizes: list[int]) -> list[ScreenRow]:
    columns = [wrapped(cell, size) for cell, size in zip(cells, sizes, strict=True)]
    rows = []
    for depth in range(max(map(len, columns))):
        row = ScreenRow()
        for column, size in zip(columns, sizes, strict=True):
            part = column[depth] if depth < len(column) else []
            row += [*part, ("", " " * (size - width_of(part) + _GAP))]
        rows.append(row[:-1])
    return rows
