"""The `grep` tool: searches files with ripgrep, and shows the text around each match."""

import asyncio
import os
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path
from typing import Annotated, BinaryIO, NamedTuple

from msgspec import Meta, Struct

from lowtide.core.encoding import UTF8, decode
from lowtide.core.redactor import Redactor
from lowtide.plugins import Host, Output, Tool, ToolCall
from lowtide.tools import files, ripgrep
from lowtide.tools.access import Access

_MOST_SHOWN = 200
_MOST_BYTES = 4 << 20
_LONG_LINE = 400  # bytes
_BEFORE, _AFTER = 120, 240  # the window around the start of a match in a long line
_RECORD = rb"(?m)^(/[^\0\n]*)\0(\d+):(\d+):(\d+):(.*)\n"
_OMITTED = b"[Omitted long "
_ASCII_WORDS = r"(?a)(?:\(\?i\))?(?:[\w |()^$:=,;'\"<>/@#%&!~`-]|\\[^\w]|\\b)*"
_BROKEN_UTF8 = (
    r"(?-u)(?:^|[\x00-\x7f])[\x80-\xbf]|[\xc0\xc1\xf5-\xff]"  # no character starts so
    r"|(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf])(?:[^\x80-\xbf]|$)"  # one ends too soon
    r"|[\xc2-\xdf][\x80-\xbf]{2}|[\xe0-\xef][\x80-\xbf]{3}"  # or goes on too long
)
_FILES_AT_ONCE = 500
# ripgrep knows encodings by their names on the web.
_WEB_NAMES = {
    "big5hkscs": "big5",
    "cp874": "windows-874",
    "cp932": "shift_jis",
    "cp949": "euc-kr",
    "euc_jis_2004": "euc-jp",
    "euc_kr": "euc-kr",
    "shift_jis_2004": "shift_jis",
    "utf-16-be": "utf-16be",
    "utf-16-le": "utf-16le",
}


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


async def grep(given: Grep, call: ToolCall) -> Output:
    access = Access(call.host)
    root = await access.searchable(given.path, "grep")
    # One record for each match, with its offset, so that a huge line never crosses the pipe.
    flags = ["--vimgrep", "--byte-offset", f"--max-columns={_LONG_LINE}", "--crlf"]
    flags += [f"--regexp={given.pattern}", *(["--text"] if Path(root).is_file() else [])]

    async def search(flags: list[str], only: list[str] | None = None) -> ripgrep.Found:
        return await ripgrep.search(
            call.host, access, root, glob=given.include, flags=flags, most=_MOST_BYTES, only=only
        )

    found = await search(flags)
    matches = await files.sized(len(found.output) * 16, lambda: list(_matches(found.output)))
    whole = found.whole
    # A file in another encoding is searched again in that.
    if Path(root).is_file():
        suspects = [root]
    elif re.fullmatch(_ASCII_WORDS, given.pattern):  # these match the same bytes in any of them
        suspects = sorted({match.path for match in matches if not _is_ascii(match)})
    else:
        suspects = (await search(["--files-with-matches", f"--regexp={_BROKEN_UTF8}"])).paths()
    for codec, paths in (await asyncio.to_thread(_by_encoding, suspects)).items():
        again = set(paths)
        matches = [match for match in matches if match.path not in again]
        for at in range(0, len(paths), _FILES_AT_ONCE):
            label = f"--encoding={_WEB_NAMES.get(codec, codec)}"
            more = await search([*flags, label], paths[at : at + _FILES_AT_ONCE])
            matches += _matches(more.output)
            whole = whole and more.whole

    def listing() -> Output:
        matches.sort(key=lambda match: (match.path, match.line, match.column))
        hides = cache(access.hides)
        # ripgrep kept out of the hidden zones, but not out of a hard link into one.
        first = [match for match in matches[:_MOST_SHOWN] if not hides(match.path)]
        entries = _entries(first, access, root, call.host.session.spills.redactor)
        lines = ripgrep.fitting(entries, call.limit)
        if (left := first[len(lines) :] + matches[_MOST_SHOWN:]) or not whole:
            count = f"{'' if whole else 'at least '}{len(left):,}"
            places = len({match.path for match in left})
            where = "1 file" if places == 1 else f"{places:,} files"
            footer = f"[{count} more matches in {where}; narrow the search]"
            return Output("\n".join(lines), footer)
        return Output("\n".join(lines) or "No match.")

    return await files.sized(len(matches) * 1000, listing)


def _is_ascii(match: Match) -> bool:
    return match.text is not None and match.text.isascii()


def _by_encoding(paths: list[str]) -> dict[str, list[str]]:
    """Those that ripgrep can search, but only if it is told their encoding."""
    found = defaultdict(list)
    for path in paths:
        with suppress(OSError):
            codec = _encoding(path, changed=Path(path).stat().st_ctime_ns)
            if codec and not codec.startswith((UTF8, "utf-32", "iso2022")):
                found[codec].append(path)
    return found


@lru_cache(maxsize=20_000)
def _encoding(path: str, *, changed: int) -> str | None:
    with files.open_real(path) as file:
        return files.encoding_of(file)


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


def _entries(matches: list[Match], access: Access, root: str, redactor: Redactor) -> Iterator[str]:
    for path, group in groupby(matches, lambda match: match.path):
        held = list(group)
        lines = _lines(held, redactor)
        # The model knows which file it asked about.
        yield lines[0] if path == root else f"{access.name(path)}\n{lines[0]}"
        yield from lines[1:]


def _lines(matches: list[Match], redactor: Redactor) -> list[str]:
    """Those of one file."""
    if all(match.text is not None for match in matches):
        return [_line(match, None, redactor) for match in matches]
    with (
        files.open_real(matches[0].path) as file,
        files.as_utf8(file, files.encoding_of(file) or UTF8, keep_cr=True) as text,
    ):
        return [_line(match, text, redactor) for match in matches]


def _line(match: Match, file: BinaryIO | None, redactor: Redactor) -> str:
    if match.text is not None or file is None:
        return f"{match.line}:{decode(match.text or b'', UTF8).rstrip()}"
    before = min(_BEFORE + redactor.longest, match.column - 1)
    file.seek(0)
    skipped = len(BOM_UTF8) if file.read(len(BOM_UTF8)) == BOM_UTF8 else 0
    file.seek(skipped + match.offset - before)
    around = file.readline(before + _AFTER + redactor.longest)
    shown = redactor.part(around, max(0, before - _BEFORE), before + _AFTER)
    window = decode(shown, UTF8).strip("\ufffd\r\n")
    return f"{match.line}, column {match.column}: …{window}…"
