"""The `edit` tool: replaces exact text in a file and leaves every other byte as it was."""

import re

from msgspec import Struct

from lowtide.core.text import one_line
from lowtide.plugins import Host, ToolError
from lowtide.tools.change import Revision, Target, changing_tool
from lowtide.tools.document import ends_lines_with_cr, replacements

_LINES_NAMED = 8


class Edit(Struct):
    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False


def setup(host: Host, settings: object) -> None:
    description = "Replace exact text in a file. old_string must be unique unless replace_all."
    host.add_tool(changing_tool("edit", description, Edit, _revise))


def _revise(given: Edit, target: Target) -> Revision:
    if not given.old_string:
        raise ToolError("old_string is empty. Use write to make a file.")
    if target.found is None:
        raise ToolError(f"{target.name} does not exist. Use write to make it.")
    document = target.document()
    before, redactor = document.text, target.redactor
    old = redactor.restore(given.old_string, held=before).replace("\r\n", "\n")
    new = redactor.restore(given.new_string, held=before)
    spans = _spans(before, old)
    if not spans:
        nearest = _nearest(redactor.text(before), redactor.text(old))
        raise ToolError(f"old_string is not in the file. {nearest}")
    if len(spans) > 1 and not given.replace_all:
        raise ToolError(
            f"old_string is in the file {len(spans)} times, at lines {_places(before, spans)}. "
            "Add the text around the one that you mean, or set replace_all."
        )
    data, after = document.saved(replacements(before, spans, new))
    if data == target.data:
        raise ToolError("old_string and new_string are the same, so nothing would change.")
    done = "Edited." if len(spans) == 1 else f"Edited {len(spans)} places."
    return Revision(data, before, after, done, unread_from=target.unread_from)


def _spans(text: str, old: str) -> list[tuple[int, int]]:
    """`read` shows every line end as LF, so LF matches any."""
    if "\n" in old and "\r" in text:
        line_end = "\r" if ends_lines_with_cr(text) else "\r?\n"
        return [m.span() for m in re.finditer(line_end.join(map(re.escape, old.split("\n"))), text)]
    spans, end = [], 0  # a long pattern takes longer to compile than this takes to run
    while (start := text.find(old, end)) >= 0:
        spans.append((start, end := start + len(old)))
    return spans


def _places(text: str, spans: list[tuple[int, int]]) -> str:
    lines = [str(text.count("\n", 0, start) + 1) for start, _ in spans[:_LINES_NAMED]]
    return ", ".join(lines) + (", ..." if len(spans) > _LINES_NAMED else "")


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
