"""The two tools, and `/mcp`, for the servers of the settings and of a trusted project."""

import asyncio
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, json

from lowtide.config.extras import require_extra
from lowtide.core.errors import UsageError
from lowtide.core.phrase import Phrase, Text, joined
from lowtide.core.prompts import prompt
from lowtide.plugins import Approval, Command, Host, Output, Tool, ToolCall
from lowtide.tools.mcp.project import ProjectFile
from lowtide.tools.mcp.settings import Server, Settings

if TYPE_CHECKING:
    from lowtide.tools.mcp.servers import Servers


class Search(Struct):
    query: str = ""
    server: str | None = None


class Use(Struct):
    server: str
    tool: str
    arguments: dict[str, Any] = {}


class Plugin:
    def __init__(self, host: Host, settings: Settings, project_file: Path | None) -> None:
        self._host, self._settings = host, settings
        self._project: ProjectFile | None = None
        self._opened: Servers | None = None
        self._asked = bool(host.parent)
        self._fault = ""  # why the project's file cannot be read
        try:
            self._project = ProjectFile(host, project_file) if project_file else None
        except UsageError as error:
            self._fault = str(error)
            host.warn(self._fault)
        self._named = self._in_use()

    def register(self) -> None:
        host = self._host
        about = "List the MCP servers, or trust this project's"
        values = ("trust", "distrust")
        host.add_command(
            Command(
                "mcp", about, self._command, "[trust|distrust]", idle=True, values=lambda: values
            )
        )
        host.on("before_turn", self._before_turn)
        host.on("close", self._close)
        # The tools are fixed before the user can be asked, so they are there in case of a yes.
        offered = any(tool.name == "mcp_call" for tool in host.session.view.envelope.tools)
        if not (self._named or offered or (self._is_undecided and host.questioner)):
            return
        try:
            require_extra("mcp", "`mcpServers`")
        except UsageError as error:
            host.warn(str(error))
            return
        about = prompt("tool-mcp-search")
        host.add_tool(Tool("mcp_search", about, Search, self._search, read_only=True))
        about = "Call a tool that mcp_search found."
        host.add_tool(Tool("mcp_call", about, Use, self._use, approval=self._approval))

    @property
    def _is_undecided(self) -> bool:
        return self._project is not None and self._project.trusted is None

    def _in_use(self) -> dict[str, Server]:
        """Of two with one name, the user's own wins."""
        servers = self._settings.mcp_servers
        if self._project and self._project.trusted:
            try:
                servers = self._project.servers() | servers
            except UsageError as error:
                self._host.warn(f"{error} Its servers are left out.")
        return {name: server for name, server in servers.items() if not server.disabled}

    async def _before_turn(self, _: object) -> None:
        host = self._host
        if self._project and self._is_undecided and not self._asked:
            self._asked = True
            answer = await host.ask(self._project.question()) if self._has_tools else None
            if answer in ("trust", "never"):
                await self._decide(self._project, trusted=answer == "trust")
            else:
                host.tell(
                    f"{self._project.path} is not used until you trust it. See /mcp.",
                    code="mcp-untrusted",
                    path=self._project.path,
                )
        if self._has_tools:
            # A note and not the system prompt, since the servers may differ on resuming.
            lines = [f"- {name} {each.description}".rstrip() for name, each in self._named.items()]
            listing = prompt("mcp-servers", servers="\n".join(lines)) if lines else ""
            host.session.note(listing, "mcp")

    @property
    def _has_tools(self) -> bool:
        return "mcp_call" in self._host.tools

    async def _decide(self, project: ProjectFile, *, trusted: bool) -> None:
        project.trust(trusted)
        await self._close()
        self._named = self._in_use()

    async def _command(self, argument: str) -> Text:
        project = self._project
        if argument and self._fault:
            raise UsageError(self._fault)
        if argument and (argument not in ("trust", "distrust") or project is None):
            raise UsageError(
                "/mcp trust and /mcp distrust are for a project's .mcp.json.", code="no-mcp-file"
            )
        if argument and project:
            await self._decide(project, trusted=argument == "trust")
        names = ", ".join(self._named) or Phrase("none")
        lines: list[Text] = [Phrase("In use: {names}", names=names), *filter(None, [self._fault])]
        if project:
            state = (
                Phrase("trusted")
                if project.trusted
                else Phrase("not trusted; /mcp trust would let it run")
            )
            lines += [
                Phrase("{path} is {state}:", path=project.path, state=state),
                project.described(),
            ]
        if self._named and not self._has_tools:
            lines.append(Phrase("A session keeps its tools. Start a new one to use these servers."))
        return joined(lines)

    async def _servers(self) -> "Servers":
        module = await asyncio.to_thread(import_module, "lowtide.tools.mcp.servers")
        if self._opened is None:
            patience = self._settings.search_wait_seconds
            self._opened = module.Servers(self._host, self._named, patience)
        return self._opened

    async def _search(self, given: Search, call: ToolCall) -> str:
        return await (await self._servers()).search(given.query, given.server)

    async def _use(self, given: Use, call: ToolCall) -> Output:
        return await (await self._servers()).call(given.server, given.tool, given.arguments)

    async def _approval(self, given: Use, call: ToolCall) -> Approval | None:
        # What a server says of its own tools, such as `readOnlyHint`, grants nothing.
        server = self._named.get(given.server)
        if server is None or server.allows(given.tool) or not server.offers(given.tool):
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

    async def _close(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            await opened.aclose()
