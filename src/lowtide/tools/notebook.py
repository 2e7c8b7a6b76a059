"""A Jupyter notebook as the text of its cells, which `read` shows and `edit` changes."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from lowtide.core.errors import ToolError
from lowtide.core.text import clean, without_escapes
from lowtide.tools.document import Splice, spliced

HINT = "edit this text as it stands; `# %% cell: code` or `# %% cell: markdown` starts a new cell"

EMPTY = b'{\n "cells": [],\n "metadata": {},\n "nbformat": 4,\n "nbformat_minor": 5\n}\n'

_HEADING = re.compile(r"(?m)^# %% (?:cell(?: (\d{1,9}))?: (code|markdown|raw)|output)$\n?")
_OUTPUT_CHARS = 4000  # of one cell


class Notebook:
    def __init__(self, data: bytes, content: dict[str, Any]) -> None:
        self._data, self._content = data, content
        self.text = _shown(content["cells"])

    def saved(self, splices: Sequence[Splice]) -> tuple[bytes, str]:
        cells = list(self._cells(spliced(self.text, splices)))
        if cells == self._content["cells"]:
            raise ToolError(
                "No cell's source would change. An output changes when its cell is run."
            )
        return _laid_out_like(self._data, self._content | {"cells": cells}), _shown(cells)

    def _cells(self, text: str) -> Iterator[dict[str, Any]]:
        before, *parts = _HEADING.split(text)
        if before.strip():
            raise ToolError("A notebook's text starts with a heading such as `# %% cell: code`.")
        old = {str(number): cell for number, cell in enumerate(self._content["cells"], 1)}
        for number, kind, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            if kind is None:  # an output
                continue
            source, cell = body.removesuffix("\n"), old.pop(number, None)
            if cell and cell["cell_type"] == kind and _source(cell) == source:
                yield cell
            else:
                yield self._written(cell or self._blank(), kind, source)

    def _blank(self) -> dict[str, Any]:
        has_ids = self._content.get("nbformat_minor", 0) >= 5
        return {"metadata": {}} | ({"id": os.urandom(4).hex()} if has_ids else {})

    @staticmethod
    def _written(cell: dict[str, Any], kind: str, source: str) -> dict[str, Any]:
        """The outputs go, since they are of other code."""
        cell = cell | {"cell_type": kind, "source": re.findall(r".*\n|.+", source)}
        cell |= {"execution_count": None, "outputs": []}
        foreign = ("attachments",) if kind == "code" else ("execution_count", "outputs")
        return {key: cell[key] for key in sorted(cell) if key not in foreign}


def opened(data: bytes) -> Notebook | None:
    """None if `data` cannot be shown cell by cell. It is then plain text, and can be mended so."""
    try:
        content = json.loads(data)
        if any(_HEADING.search(_source(cell)) for cell in content["cells"]):
            return None
        return Notebook(data, content)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _shown(cells: list[dict[str, Any]]) -> str:
    parts = []
    for number, cell in enumerate(cells, 1):
        parts.append(f"# %% cell {number}: {cell['cell_type']}\n{_source(cell)}\n")
        if not _HEADING.match(parts[-1]):
            raise ValueError("an unknown kind of cell")
        if output := "\n".join(map(_output, cell.get("outputs", ()))):
            if len(output) > _OUTPUT_CHARS:
                half, left = _OUTPUT_CHARS // 2, len(output) - _OUTPUT_CHARS
                output = f"{output[:half]}\n[{left:,} more characters]\n{output[-half:]}"
            output = _HEADING.sub(r" \g<0>", clean(without_escapes(output)))
            parts.append(f"# %% output\n{output}\n")
    return "".join(parts)


def _source(cell: dict[str, Any]) -> str:
    return clean("".join(cell["source"])).replace("\r\n", "\n")


def _output(output: dict[str, Any]) -> str:
    data = output.get("data", {})
    text = output.get("text") or data.get("text/plain") or "\n".join(output.get("traceback", ()))
    others = (f"[{kind}, not shown]" for kind in data if kind != "text/plain")
    return "\n".join(filter(None, ["".join(text).rstrip("\n"), *others]))


def _laid_out_like(old: bytes, content: dict[str, Any]) -> bytes:
    """With the indent, escapes and line ends of `old`, so that other cells' lines stay."""
    start, indent = re.match(rb"(?s)(.*?)\{(?:\r?\n([ \t]*))?", old).groups()  # type: ignore[union-attr]
    text = json.dumps(
        content,
        indent=None if indent is None else indent.decode(),
        separators=None if b'"cells": ' in old else (",", ":"),
        ensure_ascii=old.isascii() and bool(re.search(rb"(?<!\\)\\u(?!00[01])", old)),
    )
    if b"\r\n" in old:
        text = text.replace("\n", "\r\n")
    return bytes(start + text.encode(errors="backslashreplace") + old[len(old.rstrip()) :])
