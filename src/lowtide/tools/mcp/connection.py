"""One MCP server: started when first needed, and again after it has died."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

from lowtide.core.text import one_line
from lowtide.plugins import Host, ToolError
from lowtide.plugins.schema import Schema, unknown_argument
from lowtide.tools.mcp.settings import Server

# The SDK gives a server its own process group, and stops it if we exit in good order. This kills
# the group once either of us is gone, so after `kill -9` too, and whatever the server left behind.
_WATCHED = (
    '(while kill -0 "$PPID" && kill -0 "$$"; do sleep 1; done; kill -s KILL 0) >/dev/null 2>&1 & '
    'exec "$@"'
)
_MOST_TOOLS = 10_000
_LARGEST_EVENT = 256 << 20
_LAST_WORDS = 600  # bytes of stderr

# Faults reach the model as results. Unhandled, the SDK's log would print them as tracebacks too.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    def __init__(self, host: Host, name: str, server: Server) -> None:
        self.name, self.server, self._host = name, server, host
        self._task: asyncio.Task[None] | None = None
        self._client: Client | None = None
        self._settled, self._over = asyncio.Event(), asyncio.Event()
        self._fault = ""
        self._schemas: dict[str, Schema] = {}  # by tool, as last listed

    async def tools(self) -> list[types.Tool]:
        """Asked for each time, since a server may change them."""
        tools: list[types.Tool] = []
        async with self._connected() as client:
            cursor = None
            while len(tools) < _MOST_TOOLS:
                page = await client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    break
        self._schemas = {tool.name: _top_level(tool.input_schema) for tool in tools}
        return [tool for tool in tools if self.server.offers(tool.name)]

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if not self.server.offers(tool):
            raise ToolError(f"The user has turned {self.name}'s tool {tool!r} off.")
        await self._refuse_unknown(tool, arguments)
        async with self._connected() as client:
            return await client.call_tool(tool, arguments)

    async def aclose(self) -> None:
        if self._task:
            self._over.set()
            await asyncio.wait([self._task])

    async def _refuse_unknown(self, tool: str, arguments: dict[str, Any]) -> None:
        """Most servers drop an argument that they do not know, and act without it."""

        def complaint() -> str | None:
            return unknown_argument(tool, self._schemas.get(tool, {}), arguments)

        if arguments and (tool not in self._schemas or complaint()):
            await self.tools()
            if refusal := complaint():
                raise ToolError(refusal)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        if self._task is None or self._task.done():
            self._settled, self._over = asyncio.Event(), asyncio.Event()
            self._task = asyncio.create_task(self._live())
        try:
            await asyncio.wait_for(self._settled.wait(), seconds := self.server.timeout_seconds)
        except TimeoutError:
            raise ToolError(
                f"The MCP server {self.name} has not started within its timeoutSeconds of "
                f"{seconds:g}. Try again later."
            ) from None
        if (client := self._client) is None:
            raise ToolError(f"The MCP server {self.name} is not available: {self._fault}")
        try:
            yield client
        except RequestTimeoutError:
            raise ToolError(
                f"The MCP server {self.name} gave no answer within its timeoutSeconds of "
                f"{seconds:g}. The call may still have had its effect."
            ) from None
        except (ConnectionClosedError, SessionNotFoundError) as error:
            await self.aclose()
            raise ToolError(
                f"The MCP server {self.name} went away: {_cause(error)}. {self._fault} "
                "The call may have had its effect. The next one connects again."
            ) from None
        except Exception as error:  # a server may send anything
            raise ToolError(f"The MCP server {self.name} failed: {_cause(error)}") from None

    async def _live(self) -> None:
        """The SDK's contexts must be entered and left by one task."""
        cause, seconds = "", self.server.timeout_seconds
        with TemporaryFile("a+") as errors:
            try:
                async with self._transport(errors) as transport:
                    await self._hold(Client(transport, read_timeout_seconds=seconds, cache=None))
            except Exception as error:  # a server may do anything
                cause = f"{_cause(error)}."
            finally:
                size = os.fstat(errors.fileno()).st_size
                said = os.pread(errors.fileno(), _LAST_WORDS, max(0, size - _LAST_WORDS))
                last = f" Its last output: {said.decode(errors='replace').strip()}" if said else ""
                if cause and not self._settled.is_set():
                    self._host.warn(
                        f"The MCP server {self.name} did not start: {cause}{last}",
                        code="mcp-failed",
                        server=self.name,
                        cause=f"{cause}{last}",
                    )
                self._client, self._fault = None, cause + last
                self._settled.set()

    async def _hold(self, client: Client) -> None:
        """An anyio scope, unlike `Task.cancel`, lets the SDK finish stopping the process."""

        async def serve() -> None:
            async with client:
                self._client = client
                self._settled.set()
                await self._over.wait()

        async with anyio.create_task_group() as group:
            group.start_soon(serve)
            await self._over.wait()
            if self._client is None:
                group.cancel_scope.cancel()

    @asynccontextmanager
    async def _transport(self, errors: TextIO) -> AsyncIterator[Any]:
        server, host = self.server, self._host
        if server.url and server.type == "sse":
            yield sse_client(server.url, server.headers, max_sse_event_size=_LARGEST_EVENT)
            return
        if server.url:
            timeout = httpx2.Timeout(30, read=None)
            async with httpx2.AsyncClient(headers=server.headers, timeout=timeout) as http:
                yield streamable_http_client(
                    server.url,
                    http_client=http,
                    max_sse_event_size=_LARGEST_EVENT,
                    keep_open_on_network_error=True,
                )
            return
        program = StdioServerParameters(
            command="/bin/sh",
            args=["-c", _WATCHED, "sh", server.command or "", *map(str, server.args)],
            env=host.environment | {name: str(value) for name, value in server.env.items()},
            cwd=str(host.workspace / Path(server.cwd).expanduser()),
        )
        yield stdio_client(program, errors)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return one_line(str(error) or type(error).__name__, 1000).rstrip(".")


def _top_level(schema: Schema) -> Schema:
    """Further in, servers' schemas often list no keys for an object that takes any."""
    if not isinstance(listed := schema.get("properties"), dict):
        return {}
    return schema | {"properties": dict.fromkeys(listed, True)}
