"""The `write` tool: creates or replaces a file, whole or not at all."""

from msgspec import Struct

from lowtide.plugins import Host, ToolError
from lowtide.tools.change import Revision, Target, changing_tool
from lowtide.tools.document import replacements


class Write(Struct):
    file_path: str
    content: str


def setup(host: Host, settings: object) -> None:
    description = "Create a file and its folders, or replace one you have read. Prefer edit."
    host.add_tool(changing_tool("write", description, Write, _revise))


def _revise(given: Write, target: Target) -> Revision:
    document = target.document(by_cell=not given.content.lstrip().startswith("{"))
    before = document.text
    content = target.redactor.restore(given.content, held=before)
    if target.unread_from and before.strip():
        unread = "it" if target.unread_from == 1 else f"it from offset={target.unread_from} on"
        raise ToolError(
            f"Refused: {target.name} exists, and you have not read {unread}. What it holds would "
            "be lost. Read it first, or use edit."
        )
    if target.found:
        content = content.removeprefix("\ufeff")  # the file keeps its own
    data, after = document.saved(replacements(before, [(0, len(before))], content))
    return Revision(data, before, after, "Replaced." if target.found else "Created.")
