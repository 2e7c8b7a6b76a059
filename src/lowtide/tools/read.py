"""The `read` tool: a page of a text file of any size or of a notebook, or an image."""

import asyncio
import io
import os
from codecs import BOM_UTF8, getincrementaldecoder
from typing import Annotated, BinaryIO, NamedTuple

from msgspec import Meta, Struct

from lowtide.core import tokens
from lowtide.core.encoding import UTF8
from lowtide.core.text import clean
from lowtide.plugins import Declared, Host, Output, Tool, ToolCall, ToolError
from lowtide.tools import files, images, lookalike
from lowtide.tools.files import Seen

_FOOTER_TOKENS = 80
_LARGEST_NOTEBOOK = 128 << 20


class Read(Struct):
    file_path: str
    offset: Annotated[int, Meta(description="First line, from 1")] = 0
    limit: Annotated[int, Meta(description="Lines")] = 0
    column: Annotated[int, Meta(description="First byte within a long line")] = 0


class _Page(NamedTuple):
    text: str
    notes: list[str]
    following: int | None = None  # the line to go on with, if the file does


def setup(host: Host, settings: object) -> None:
    description = "Read a text file, a notebook or an image."
    effect = Declared("read", "file_path")
    host.add_tool(Tool("read", description, Read, read, read_only=True, paged=True, effect=effect))


async def read(given: Read, call: ToolCall) -> Output:
    if min(given.offset, given.limit, given.column) < 0:
        raise ToolError("offset, limit and column cannot be negative.")
    path, name = call.path, given.file_path
    if (size := files.size_of(path, name)) is None:
        raise ToolError(f"{name} does not exist.")
    with files.open_real(path) as file:
        if images.is_image(file.read(16)):
            file.seek(0)
            data, digest = file.read(images.MOST_BYTES + 1), files.digest(file)
            output = await asyncio.to_thread(images.show, call.host, name, data)
            output.seen = Seen(digest).logged(path)
            return output
    return await files.sized(size, lambda: _read(path, size, given, call))


def _read(path: str, size: int, given: Read, call: ToolCall) -> Output:
    name, allowed = given.file_path, max(20, call.limit - _FOOTER_TOKENS)
    with files.open_real(path) as file:
        seen = Seen(files.digest(file), unread_from=1)
        if (known := Seen.of(call.host, path)) and known.digest == seen.digest:
            seen = known
        if (codec := seen.encoding or files.encoding_of(file)) is None:
            return Output(f"[{name} is binary, {size:,} bytes; inspect it with bash]")
        page = _cells(file, given, allowed) if _is_notebook(path, size) else None
        page = page or _lines(file, codec, given, allowed)
    if spelling := _other_spelling(path, name):
        page.notes.append(f"its exact name is {spelling!a}")
    if (unread_from := seen.unread_from) and given.offset <= unread_from:
        unread_from = page.following and max(unread_from, page.following)
    footer = f"[{'; '.join(page.notes)}]" if page.notes else ""
    return Output(page.text, footer, seen=Seen(seen.digest, unread_from, codec).logged(path))


def _is_notebook(path: str, size: int) -> bool:
    return path.endswith(".ipynb") and size <= _LARGEST_NOTEBOOK


def _other_spelling(path: str, given: str) -> str | None:
    """A look-alike was read, and a command will need its real name."""
    name, asked = path.rpartition("/")[2], given.rpartition("/")[2]
    return name if name != asked and lookalike.alike(name, asked) else None


def _cells(file: BinaryIO, given: Read, allowed: int) -> _Page | None:
    from lowtide.tools import notebook

    opened = notebook.opened(file.read())
    file.seek(0)
    if opened is None:
        return None
    page = _page(io.BytesIO(opened.text.encode()), given, allowed)
    page.notes.append(notebook.HINT)
    return page


def _lines(file: BinaryIO, codec: str, given: Read, allowed: int) -> _Page:
    with files.as_utf8(file, codec) as text:
        page = _page(text, given, allowed)
    if codec != UTF8:
        page.notes.append(f"encoded in {codec}, which edit and write keep")
    return page


def _page(file: BinaryIO, given: Read, allowed: int) -> _Page:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    file.seek(len(BOM_UTF8) if file.read(len(BOM_UTF8)) == BOM_UTF8 else 0)
    first, column = max(1, given.offset), max(1, given.column)
    passed = _skip(file, first - 1)
    line_start = file.tell()
    if not file.read(1):
        if first == 1:
            return _Page("[empty file]", [])
        raise ToolError(f"offset {first} is past the end: the file has {passed:,} lines.")
    if column > 1 and column > (length := _line_length(file, line_start)):
        raise ToolError(f"column {column} is past the end: line {first} has {length:,} bytes.")
    file.seek(line_start + column - 1)
    data = _fitting(file, allowed, given.limit)
    text = clean(data.decode(errors="replace")).replace("\r\n", "\n")
    notes = ["\ufffd stands for bytes that are not text"] if _is_lossy(text, data) else []
    if (end := line_start + column - 1 + len(data)) >= size:
        return _Page(text, notes)
    following = first + data.count(b"\n")
    if data.endswith(b"\n"):
        file.seek(end)
        small = size <= files.SMALL
        whole = f"{following - 1 + _skip(file, size)}" if small else f"a {size:,}-byte file"
        notes.append(f"lines {first}-{following - 1} of {whole}; go on with offset={following}")
    else:
        notes.append(
            f"line {first} has {_line_length(file, line_start):,} bytes; go on with "
            f"offset={first} column={column + len(data)}, or grep for a column"
        )
    return _Page(text, notes, following)


def _fitting(file: BinaryIO, allowed: int, lines: int) -> bytes:
    """The whole lines that fit in `allowed` tokens, or the start of the first if none does."""
    data = file.read(allowed * 8)
    ended = len(data) < allowed * 8
    if lines and len(parts := data.split(b"\n", min(lines, len(data)))) > lines:
        data, ended = data[: len(data) - len(parts[-1])], True
    # One character for each odd byte keeps columns exact; each is then sent as U+FFFD.
    text = getincrementaldecoder("utf-8")("surrogateescape").decode(data, ended)
    if ended and len(data) * 3 <= allowed:
        return data
    kept = text[: len(tokens.head(clean(text), allowed)) or 1]
    if (not ended or len(kept) < len(text)) and "\n" in kept:
        kept = kept[: kept.rindex("\n") + 1]
    return kept.encode(errors="surrogateescape")


def _skip(file: BinaryIO, lines: int) -> int:
    """Move past that many lines, or to the end. Return how many were passed."""
    passed, chunk = 0, b"\n"
    while passed < lines and (more := file.read(1 << 16)):
        chunk = more
        if (count := chunk.count(b"\n")) >= lines - passed:
            file.seek(-len(chunk.split(b"\n", lines - passed)[-1]), 1)
            return lines
        passed += count
    return passed if chunk.endswith(b"\n") else passed + 1


def _line_length(file: BinaryIO, start: int) -> int:
    file.seek(start)
    _skip(file, 1)
    return file.tell() - start


def _is_lossy(text: str, data: bytes) -> bool:
    return "\ufffd" in text and "\ufffd".encode() not in data
