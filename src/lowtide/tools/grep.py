"""The `grep` tool: searches files with ripgrep, and shows the text around each match."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from lowtide.context.spill import decode
from lowtide.plugins import Host, Tool, ToolCall
from lowtide.tools import files, ripgrep
from lowtide.tools.access import Access

_MOST_SHOWN = 200
_MOST_BYTES = 4 << 20
_LONG_LINE = 400  # bytes
_BEFORE, _AFTER = 120, 240  # the window around the start of a match in a long line
_RECORD = rb"(?m)^(/[^\0\n]*)\0(\d+):(\d+):(\d+):(.*)\n"
_OMITTED = b"[Omitted long "


class Grep(Struct):
    pattern: str
    path: str = ""
    include: Annotated[str, Meta(description="File glob")] = ""


class Match(NamedTuple):
    path: str
    line: int
    column: int
    offset: int
    text: bytes | None  # None if the line is long


def setup(host: Host, settings: object) -> None:
    description = "Search files for a ripgrep regex. Prefix (?i) to ignore case."
    host.add_tool(Tool("grep", description, Grep, grep, read_only=True, paged=True))


async def grep(given: Grep, call: ToolCall) -> str:
    access = Access(call.host)
    call.host.session.spills.restore_named(given.path)
    root = access.readable(given.path)
    # One record for each match, with its offset, so that a huge line never crosses the pipe.
    flags = ["--vimgrep", "--byte-offset", f"--max-columns={_LONG_LINE}", "--crlf"]
    flags += [f"--regexp={given.pattern}", *(["--text"] if Path(root).is_file() else [])]
    output, whole = await ripgrep.search(call.host, access, root, given.include, flags, _MOST_BYTES)

    def listing() -> str:
        matches, hides = sorted(_matches(output)), cache(access.hides)
        # ripgrep kept out of the hidden zones, but not out of a hard link into one.
        first = [match for match in matches[:_MOST_SHOWN] if not hides(match.path)]
        lines = ripgrep.fitting(_entries(first, access, root), call.limit)
        if (left := first[len(lines) :] + matches[_MOST_SHOWN:]) or not whole:
            count = f"{'' if whole else 'at least '}{len(left):,}"
            places = len({match.path for match in left})
            where = "1 file" if places == 1 else f"{places:,} files"
            lines.append(f"[{count} more matches in {where}; narrow the search]")
        return "\n".join(lines) or "No match."

    return await files.sized(len(output) * 16, listing)


def _matches(output: bytes) -> Iterator[Match]:
    """One for each short line, and one for each window of a long line."""
    last = None
    for path, line, column, offset, text in re.findall(_RECORD, output):
        long = text.startswith(_OMITTED)
        match = Match(os.fsdecode(path), int(line), int(column), int(offset), text)
        same_line = last and last[:2] == match[:2]
        if last and same_line and (not long or match.column < last.column + _AFTER // 2):
            continue
        yield (last := match._replace(text=None) if long else match)


def _entries(matches: list[Match], access: Access, root: str) -> Iterator[str]:
    named = root  # the model knows which file it asked about
    for match in matches:
        heading = "" if match.path == named else f"{access.name(match.path)}\n"
        named = match.path
        if match.text is None:
            yield f"{heading}{match.line}, column {match.column}: …{_window(match)}…"
        else:
            yield f"{heading}{match.line}:{decode(match.text).rstrip()}"


def _window(match: Match) -> str:
    before = min(_BEFORE, match.column - 1)
    with files.open_real(match.path) as file:
        skipped = len(BOM_UTF8) if file.read(len(BOM_UTF8)) == BOM_UTF8 else 0
        file.seek(skipped + match.offset - before)
        return decode(file.readline(before + _AFTER)).strip("\ufffd\r\n")
