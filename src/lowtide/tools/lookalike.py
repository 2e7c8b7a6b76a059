"""Names that a model cannot tell apart, such as macOS's `9.15 AM` with its narrow space."""

import os
import unicodedata
from itertools import filterfalse
from pathlib import Path

from lowtide.core.errors import ToolError

_PLAIN = {
    **dict.fromkeys(map(ord, "\xa0\u2002\u2003\u2007\u2009\u200a\u202f\u3000"), " "),
    **dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"), ""),
    **dict.fromkeys(map(ord, "‘’ʼ"), "'"),
    **dict.fromkeys(map(ord, "“”"), '"'),
    **dict.fromkeys(map(ord, "‐‑–−"), "-"),
    **{wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)},  # （ ） ： and the like
}


def on_disk(path: Path) -> Path:
    """`path`, with each missing name replaced by the one beside it that looks the same."""
    missing = []
    while not os.path.lexists(path):
        missing.append(path.name)
        path = path.parent
    for name in reversed(missing):
        path /= _spelling(name, path)
    return path


def alike(one: str, other: str) -> bool:
    return _look(one) == _look(other)


def _spelling(name: str, folder: Path) -> str:
    try:
        entries = os.listdir(folder)  # noqa: PTH208 - a Path for each would be slow
    except OSError:
        return name
    if name in entries:
        return name
    look = _look(name)
    # An ASCII name looks like itself alone, so most of a large folder is passed over quickly.
    found = sorted(entry for entry in filterfalse(str.isascii, entries) if _look(entry) == look)
    if look.isascii() and look in entries:
        found.append(look)
    if len(found) > 1:
        raise ToolError(
            f"{name!a} does not exist, but {' and '.join(map(ascii, found))} look the same. "
            "Give the exact name of one."
        )
    return found[0] if found else name


def _look(name: str) -> str:
    if name.isascii():
        return name
    # A name that is not UTF-8 is shown to the model with U+FFFD for each odd byte.
    shown = os.fsencode(name).decode(errors="replace")
    return unicodedata.normalize("NFC", shown).translate(_PLAIN)
