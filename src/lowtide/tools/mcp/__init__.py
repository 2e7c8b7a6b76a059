"""Tools of MCP servers, behind one fixed pair of tools: `mcp_search` and `mcp_call`.

However many tools the servers have, and however they change, the cached prefix stays the same.
No server is started, and the SDK is not imported, until the model uses one of the two.
"""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING, Any

from msgspec import Struct, json

from lowtide.config.extras import require_extra
from lowtide.core.errors import UsageError
from lowtide.core.prompts import prompt
from lowtide.plugins import Approval, Host, Output, Tool, ToolCall
from lowtide.tools.mcp.settings import Settings

if TYPE_CHECKING:
    from lowtide.tools.mcp.servers import Servers

__all__ = ["Settings", "setup"]


class Search(Struct):
    query: str = ""
    server: str | None = None


class Use(Struct, forbid_unknown_fields=True):
    server: str
    tool: str
    arguments: dict[str, Any] = {}


def setup(host: Host, settings: Settings) -> None:
    named = {name: server for name, server in settings.mcp_servers.items() if not server.disabled}
    if not named:
        return
    try:
        require_extra("mcp", "`mcpServers`")
    except UsageError as error:
        host.warn(str(error))
        return
    opened: list[Servers] = []

    async def servers() -> "Servers":
        module = await asyncio.to_thread(import_module, f"{__name__}.servers")
        if not opened:
            opened.append(module.Servers(host, named, settings.search_wait_seconds))
        return opened[0]

    async def search(given: Search, call: ToolCall) -> str:
        return await (await servers()).search(given.query, given.server)

    async def use(given: Use, call: ToolCall) -> Output:
        return await (await servers()).call(given.server, given.tool, given.arguments)

    async def approval(given: Use, call: ToolCall) -> Approval | None:
        # What a server says of its own tools, such as `readOnlyHint`, grants nothing.
        if given.server not in named or named[given.server].allows(given.tool):
            return None
        return Approval(
            tool="mcp_call",
            action=f"{given.server}/{given.tool} {json.encode(given.arguments).decode()}",
            reason="an MCP tool runs outside the sandbox",
            scope=f"the tool {given.tool!r} of the MCP server {given.server!r}",
            remedy=f"Add {given.tool!r} to the server's autoApprove to allow it.",
            cause="mcp",
            subject=f"{given.server}/{given.tool}",
        )

    async def close() -> None:
        for each in opened:
            await each.aclose()

    lines = (f"- {name} {server.description}".rstrip() for name, server in named.items())
    listing = prompt("mcp-servers", servers="\n".join(lines))
    host.add_tool(Tool("mcp_search", prompt("tool-mcp-search"), Search, search, read_only=True))
    host.add_tool(
        Tool("mcp_call", "Call a tool that mcp_search found.", Use, use, approval=approval)
    )
    # A note and not the system prompt, since the servers may differ when the session is resumed.
    host.on("before_turn", lambda _: host.session.note(listing, "mcp"))
    host.on("close", close)
