"""Taking out of a command's output what a terminal would not have left on screen."""

from itertools import groupby

from lowtide.core.text import without_escapes

_SHORTEST_RUN = 4
_LEAST_SAVING = 200  # characters; less is not worth a pointer to the original


def tidy(text: str) -> str | None:
    """`text` without colours, redrawn progress lines and repeats, or None if little would go."""
    if len(text) < _LEAST_SAVING:
        return None
    lines = (without_escapes(text) if "\x1b" in text else text).split("\n")
    if "\r" in text:
        lines = [
            line.rstrip("\r").rpartition("\r")[2] if "\r" in line[:-1] else line for line in lines
        ]
    kept: list[str] = []
    for line, group in groupby(lines):
        run = list(group)
        kept += [line, f"[the same line {len(run) - 1} more times]"] if _is_noise(run) else run
    tidied = "\n".join(kept)
    return tidied if len(text) - len(tidied) >= max(_LEAST_SAVING, len(text) // 10) else None


def _is_noise(run: list[str]) -> bool:
    return len(run) >= _SHORTEST_RUN and len(run) * len(run[0]) > 80
