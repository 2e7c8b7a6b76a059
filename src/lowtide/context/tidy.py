"""Taking out of a command's output what a terminal would not have shown."""

import re
from collections.abc import Iterator
from itertools import groupby

from lowtide.core.text import without_escapes

_LEAST_SAVING = 200  # characters; less is not worth a pointer to the original
_SHORTEST_RUN = 4
_LOCATED = re.compile(r"([^\s:]{0,300}[./][^\s:]{1,100}):\d+:")


def tidy(text: str) -> str | None:
    """`text` without colours, redrawn lines and repetition, or None if little would go."""
    if len(text) < _LEAST_SAVING:
        return None
    lines = (without_escapes(text) if "\x1b" in text else text).split("\n")
    if "\r" in text:
        lines = [_last_drawn(line) for line in lines]
    tidied = "\n".join(_under_headings(_counted(lines)))
    return tidied if len(text) - len(tidied) >= max(_LEAST_SAVING, len(text) // 10) else None


def _last_drawn(line: str) -> str:
    return line.rstrip("\r").rpartition("\r")[2] if "\r" in line[:-1] else line


def _counted(lines: list[str]) -> Iterator[str]:
    for line, group in groupby(lines):
        run = list(group)
        if len(run) >= _SHORTEST_RUN and len(run) * len(line) > 80:
            run = [line, f"[the same line {len(run) - 1} more times]"]
        yield from run


def _under_headings(lines: Iterator[str]) -> Iterator[str]:
    """Name a file once above its matches, as search tools and linters do on a terminal."""
    for path, group in groupby(lines, _path_of):
        run = list(group)
        if path and len(run) > 1:
            run = [f"{path}:", *(line[len(path) + 1 :] for line in run)]
        yield from run


def _path_of(line: str) -> str | None:
    located = _LOCATED.match(line) if ":" in line else None
    return located[1] if located else None
