"""The `edit` tool: replaces exact text in a file and leaves every other byte as it was."""

import re
from itertools import islice

from msgspec import Struct

from lowtide.core.text import one_line
from lowtide.plugins import Host, Output, Tool, ToolCall, ToolError
from lowtide.tools.change import change, with_line_ends

_LINES_NAMED = 8


class Edit(Struct):
    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False


def setup(host: Host, settings: object) -> None:
    description = "Replace exact text in a file. old_string must be unique unless replace_all."
    host.add_tool(Tool("edit", description, Edit, edit))


async def edit(given: Edit, call: ToolCall) -> Output:
    if not given.old_string:
        raise ToolError("old_string is empty. Use write to make a file.")
    if given.old_string == given.new_string:
        raise ToolError("old_string and new_string are the same, so nothing would change.")
    return await change(
        call.host, "edit", given.file_path, given.new_string, lambda text: _revise(given, text)
    )


def _revise(given: Edit, text: str | None) -> tuple[str, str]:
    if text is None:
        raise ToolError(f"{given.file_path} does not exist. Use write to make it.")
    if "\0" in text:
        raise ToolError(f"{given.file_path} is binary or UTF-16. Change it with bash.")
    old = given.old_string.replace("\r\n", "\n")
    pieces = _split(text, old)
    if len(pieces) == 1:
        raise ToolError(f"old_string is not in the file. {_nearest(text, old)}")
    if len(pieces) > 2 and not given.replace_all:
        raise ToolError(
            f"old_string is in the file {len(pieces) - 1} times, at lines {_places(pieces, old)}. "
            "Add the text around the one that you mean, or set replace_all."
        )
    # In GBK or Shift JIS, what looks like ASCII may be the second byte of a character.
    if old[0] >= "0" and any("\udc80" <= piece[-1:] <= "\udcff" for piece in pieces[:-1]):
        raise ToolError("The file is not UTF-8, and the match may start inside a character.")
    done = "Edited." if len(pieces) == 2 else f"Edited {len(pieces) - 1} places."
    return with_line_ends(given.new_string, text).join(pieces), done


def _split(text: str, old: str) -> list[str]:
    """The text between the matches. `read` shows CRLF as LF, so either line end matches."""
    if "\n" not in old or "\r\n" not in text:
        return text.split(old)
    return re.split(r"\r?\n".join(map(re.escape, old.split("\n"))), text)


def _places(pieces: list[str], old: str) -> str:
    line, lines = 1, []
    for piece in islice(pieces, min(_LINES_NAMED, len(pieces) - 1)):
        line += piece.count("\n")
        lines.append(str(line))
        line += old.count("\n")
    return ", ".join(lines) + (", ..." if len(pieces) - 1 > _LINES_NAMED else "")


def _nearest(text: str, old: str) -> str:
    """Where the longest start of `old` is, and how the file goes on from there."""
    text = text.replace("\r\n", "\n")
    squeezed, wanted = (re.sub(r"[ \t]+", "", each) for each in (text, old))
    if wanted.strip() and (at := squeezed.find(wanted)) >= 0:
        line = squeezed.count("\n", 0, at) + 1
        return f"It is at line {line} but for spaces or tabs. Copy them exactly."
    found, missing = 0, len(old)
    while missing - found > 1:
        middle = (found + missing) // 2
        found, missing = (middle, missing) if old[:middle] in text else (found, middle)
    if len(old[:found].strip()) < 8:
        return "Read the file again, and copy the text exactly."
    at = text.index(old[:found]) + found
    line = text.count("\n", 0, at) + 1
    start = max(at - 80, text.rfind("\n", 0, at) + 1)
    there = one_line(text[start : at + 120].partition("\n")[0], 200)
    return f"Its start matches up to line {line}, where the file has: {there}"
