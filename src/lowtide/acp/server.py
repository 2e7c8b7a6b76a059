"""The protocol's methods, on stdio."""

import asyncio
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, cast

import acp
from acp import RequestError, schema
from msgspec import structs

from lowtide.acp import bookmarks
from lowtide.acp.content import read_prompt
from lowtide.acp.thread import Thread
from lowtide.agent import first_run
from lowtide.agent.options import Options
from lowtide.config.settings import default_home
from lowtide.core.errors import LowtideError, UsageError
from lowtide.store.sessions import Sessions

_PAGE = 100
_SET_UP = schema.TerminalAuthMethod(
    id="setup", name="Choose a model", args=["--setup"], type="terminal"
)
_AUTH_REQUIRED, _INVALID, _INTERNAL = -32000, -32602, -32603


async def serve(options: Options) -> None:
    """Until the editor closes stdin, or a signal comes."""
    server = AcpServer(options)
    running = asyncio.create_task(acp.run_agent(cast(acp.Agent, server), observers=[server.sent]))
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(ending, running.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await running
    finally:
        await asyncio.gather(*(thread.aclose() for thread in server.threads.values()))


class AcpServer:
    """The SDK answers "method not found" for each method that is not here."""

    _client: acp.Client

    def __init__(self, options: Options) -> None:
        self._options = options
        self._forms = False  # whether the editor can show one
        self.threads: dict[str, Thread] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn
        os.dup2(2, 1)  # the SDK has its own copy of stdout; a plugin's `print` must not reach it

    def sent(self, event: Any) -> None:
        result = event.message.get("result")
        if isinstance(result, dict) and (thread := self.threads.get(str(result.get("sessionId")))):
            thread.start()

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        eliciting = client_capabilities.elicitation if client_capabilities else None
        self._forms = eliciting is not None and eliciting.form is not None
        has_terminal = (
            client_capabilities and client_capabilities.auth and client_capabilities.auth.terminal
        )
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"embeddedContext": True, "image": True},
            "mcpCapabilities": {"http": True},
            "sessionCapabilities": {"list": {}, "close": {}},
        }
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities.model_validate(capabilities),
            auth_methods=[_SET_UP] if has_terminal else [],
            agent_info=schema.Implementation(name="lowtide", version=version("lowtide")),
        )

    async def new_session(
        self, cwd: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        thread = await self._open(cwd, None, mcp_servers or [])
        return schema.NewSessionResponse(session_id=thread.id, modes=thread.modes)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        await self.close_session(session_id)
        thread = await self._open(cwd, session_id, mcp_servers or [])
        await thread.flush()
        return schema.LoadSessionResponse(modes=thread.modes)

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        start = int(cursor) if cursor and cursor.isdecimal() else 0
        with _reporting():
            sessions = self._sessions(cwd or ".")
            own = (s for s in (sessions.here() if cwd else sessions.listings()) if not s.subagent)
            page = [
                schema.SessionInfo(
                    session_id=listed.id,
                    cwd=listed.cwd,
                    title=listed.title,
                    updated_at=datetime.fromtimestamp(listed.updated, UTC).isoformat(),
                )
                for listed in islice(own, start, start + _PAGE)
            ]
        more = str(start + _PAGE) if len(page) == _PAGE else None
        return schema.ListSessionsResponse(sessions=page, next_cursor=more)

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        if thread := self.threads.pop(session_id, None):
            await thread.aclose()
        return schema.CloseSessionResponse()

    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        with _reporting():
            await self._thread(session_id).set_mode(mode_id)
        return schema.SetSessionModeResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _reporting():
            return await self._thread(session_id).prompt(*read_prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self.threads.get(session_id):
            await thread.cancel()

    def _sessions(self, cwd: str) -> Sessions:
        return Sessions(self._options.home or default_home(), Path(cwd).resolve())

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self.threads:
            raise RequestError.session_not_found(session_id)
        return self.threads[session_id]

    async def _open(self, cwd: str, session_id: str | None, servers: list[Any]) -> Thread:
        with _reporting():
            if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
                raise UsageError(f"cwd must be the absolute path of a folder, and {cwd} is not.")
            if first_run.is_needed(self._options):
                raise RequestError(_AUTH_REQUIRED, "There is no model yet. Run `lowtide setup`.")
            session = session_id and bookmarks.follow(self._sessions(cwd), session_id)
            options = structs.replace(
                self._with(servers), workspace=Path(cwd).resolve(), session=session
            )
            thread = await Thread.open(
                self._client, options, known_as=session_id, forms=self._forms
            )
        self.threads[thread.id] = thread
        return thread

    def _with(self, servers: list[Any]) -> Options:
        """The editor's MCP servers join the user's own, which win where names are the same."""
        options = self._options
        if not servers:
            return options
        row = options.settings().rows.get("mcp")
        own = row.written if row else {}
        merged = {server.name: _server(server) for server in servers} | own.get("mcpServers", {})
        patch = [{"id": "mcp", "config": own | {"mcpServers": merged}}]
        return structs.replace(options, patches=[*options.patches, patch])


def _server(server: Any) -> dict[str, Any]:
    if isinstance(server, schema.McpServerStdio):
        variables = {variable.name: variable.value for variable in server.env}
        return {"command": server.command, "args": server.args, "env": variables}
    if isinstance(server, schema.HttpMcpServer):
        return {"url": server.url, "headers": {each.name: each.value for each in server.headers}}
    raise UsageError(f"The MCP server {server.name} must use stdio or streamable HTTP.")


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except LowtideError as error:
        raise RequestError(
            _INVALID if isinstance(error, UsageError) else _INTERNAL, str(error)
        ) from None
