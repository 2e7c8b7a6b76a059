"""The `write` tool: creates or replaces a file, whole or not at all."""

from msgspec import Struct

from lowtide.plugins import Host, Output, Tool, ToolCall
from lowtide.tools.change import change, with_line_ends


class Write(Struct):
    file_path: str
    content: str


def setup(host: Host, settings: object) -> None:
    description = "Create or replace a file, making its folders. Prefer edit for changes."
    host.add_tool(Tool("write", description, Write, write))


async def write(given: Write, call: ToolCall) -> Output:
    def revise(before: str | None) -> tuple[str, str]:
        if before is None:
            return given.content, "Created."
        return with_line_ends(given.content, before), "Replaced."

    return await change(call.host, "write", given.file_path, given.content, revise)
