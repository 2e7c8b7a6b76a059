"""The `glob` tool: finds files by name, leaving out what git ignores."""

import heapq
import re

from msgspec import Struct

from lowtide.core.encoding import UTF8, decode
from lowtide.plugins import Host, Output, Tool, ToolCall
from lowtide.tools import files, ripgrep
from lowtide.tools.access import Access

_MOST_SHOWN = 200
_MOST_BYTES = 32 << 20
_LEADING_FOLDER = re.compile(r"(?=/|~/|\.\.?/)[^*?\[{]*/")


class Glob(Struct):
    pattern: str
    path: str = ""


def setup(host: Host, settings: object) -> None:
    description = "Find files by glob, like src/**/*.py. Without a slash it matches at any depth."
    host.add_tool(Tool("glob", description, Glob, glob, read_only=True, paged=True))


async def glob(given: Glob, call: ToolCall) -> Output:
    access, path, pattern = Access(call.host), given.path, given.pattern
    # ripgrep matches below its root only, so a pattern that starts elsewhere moves the root.
    if leading := _LEADING_FOLDER.match(pattern):
        path = f"{path or '.'}/{leading[0]}" if pattern.startswith(".") else leading[0]
        pattern = pattern[leading.end() - 1 :]
    root = await access.searchable(path, "glob")
    output, whole = await ripgrep.search(
        call.host, access, root, glob=pattern, flags=["--files"], most=_MOST_BYTES
    )

    def listing() -> Output:
        paths = output.split(b"\0")[:-1]
        nearest = heapq.nsmallest(_MOST_SHOWN, paths, key=lambda path: (path.count(b"/"), path))
        lines = sorted(ripgrep.fitting((access.name(decode(p, UTF8)) for p in nearest), call.limit))
        if len(lines) < len(paths) or not whole:
            left = f"{'' if whole else 'at least '}{len(paths) - len(lines):,}"
            footer = f"[{left} more files, none less deep; narrow the pattern or path]"
            return Output("\n".join(lines), footer)
        nothing = "No file matches. Ignored folders are searched only as `path`."
        return Output("\n".join(lines) or nothing)

    return await files.sized(len(output) * 8, listing)
