"""The `read` tool: a page of a text file of any size, or an image."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, getincrementaldecoder
from typing import Annotated, BinaryIO

from msgspec import Meta, Struct

from lowtide.context.spill import decode
from lowtide.core import tokens
from lowtide.core.text import clean
from lowtide.plugins import Host, Output, Tool, ToolCall, ToolError
from lowtide.tools import files, images
from lowtide.tools.access import Access

_FOOTER_TOKENS = 80
_SNIFFED = 4096


class Read(Struct):
    file_path: str
    offset: Annotated[int, Meta(description="First line, from 1")] = 0
    limit: Annotated[int, Meta(description="Lines")] = 0
    column: Annotated[int, Meta(description="First byte within a long line")] = 0


def setup(host: Host, settings: object) -> None:
    description = "Read a text file or an image."
    host.add_tool(Tool("read", description, Read, read, read_only=True, paged=True))


async def read(given: Read, call: ToolCall) -> Output:
    if min(given.offset, given.limit, given.column) < 0:
        raise ToolError("offset, limit and column cannot be negative.")
    path, name = Access(call.host).readable(given.file_path), given.file_path
    if (size := files.size_of(path, name)) is None:
        raise ToolError(f"{name} does not exist.")
    return await files.sized(size, lambda: _read(path, size, given, call))


def _read(path: str, size: int, given: Read, call: ToolCall) -> Output:
    name = given.file_path
    with files.open_real(path) as file:
        seen = {path: files.digest(file)}
        start = file.read(_SNIFFED)
        if images.is_image(start):
            output = images.show(call.host, name, start + file.read(images.MOST_BYTES))
        elif start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            output = Output(f"[{name} is UTF-16 text; convert it with iconv in bash]")
        elif start.count(0) > len(start) // 100 + 2:  # a log may hold a stray NUL
            output = Output(f"[{name} is binary, {size:,} bytes; inspect it with bash]")
        else:
            file.seek(len(BOM_UTF8) if start.startswith(BOM_UTF8) else 0)
            output = Output(_page(file, size, given, max(20, call.limit - _FOOTER_TOKENS)))
    output.seen = seen
    return output


def _page(file: BinaryIO, size: int, given: Read, room: int) -> str:
    first, column = max(1, given.offset), max(1, given.column)
    passed = _skip(file, first - 1)
    line_start = file.tell()
    if not file.read(1):
        if first == 1:
            return "[empty file]"
        raise ToolError(f"offset {first} is past the end: the file has {passed:,} lines.")
    if column > 1 and column > (length := _line_length(file, line_start)):
        raise ToolError(f"column {column} is past the end: line {first} has {length:,} bytes.")
    file.seek(line_start + column - 1)
    data = _fitting(file, room, given.limit)
    text = decode(data).replace("\r\n", "\n")
    notes = ["\ufffd stands for bytes that are not UTF-8"] if _is_lossy(text, data) else []
    end = line_start + column - 1 + len(data)
    file.seek(end)
    if file.read(1):
        if data.endswith(b"\n"):
            following = first + data.count(b"\n")
            file.seek(end)
            small = size <= files.SMALL
            whole = f"{following - 1 + _skip(file, size)}" if small else f"a {size:,}-byte file"
            notes.append(f"lines {first}-{following - 1} of {whole}; go on with offset={following}")
        else:
            following = column + len(data)
            notes.append(
                f"line {first} has {_line_length(file, line_start):,} bytes; go on with "
                f"offset={first} column={following}, or grep for a column"
            )
    if not notes:
        return text
    return text.removesuffix("\n") + f"\n[{'; '.join(notes)}]"


def _fitting(file: BinaryIO, room: int, lines: int) -> bytes:
    """The whole lines that fit in `room` tokens, or the start of the first if none does."""
    data = file.read(room * 8)
    ended = len(data) < room * 8
    if lines and len(parts := data.split(b"\n", min(lines, len(data)))) > lines:
        data, ended = data[: len(data) - len(parts[-1])], True
    # One character for each odd byte keeps columns exact; each is then sent as U+FFFD.
    text = getincrementaldecoder("utf-8")("surrogateescape").decode(data, ended)
    if ended and len(data) * 3 <= room:
        return data
    kept = text[: len(tokens.head(clean(text), room)) or 1]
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
    return passed + (not chunk.endswith(b"\n"))


def _line_length(file: BinaryIO, start: int) -> int:
    file.seek(start)
    _skip(file, 1)
    return file.tell() - start


def _is_lossy(text: str, data: bytes) -> bool:
    return "\ufffd" in text and "\ufffd".encode() not in data
