"""Searching the servers' tools, and calling one."""

import asyncio
import base64
import re

import msgspec
from mcp import types

from lowtide.config.errors import suggest
from lowtide.core.text import clean, one_line
from lowtide.plugins import Host, Output, ToolError
from lowtide.tools import images
from lowtide.tools.mcp.connection import Connection
from lowtide.tools.mcp.settings import Server

_IN_FULL, _BY_NAME = 5, 150
_LONGEST_DESCRIPTION = 2_000
# Chinese has no spaces, so each pair of characters stands for a word.
_WORD = re.compile(r"(?=([\u3040-\u9fff]{2}))|([^\W_\u3040-\u9fff]+)")


class Servers:
    def __init__(self, host: Host, named: dict[str, Server], patience: float) -> None:
        self._host, self._patience = host, patience
        self._connections = {name: Connection(host, name, each) for name, each in named.items()}

    async def search(self, query: str, server: str | None) -> str:
        chosen = [self._named(server)] if server else list(self._connections.values())
        listings = await asyncio.gather(*map(self._listing, chosen))
        lines = [listing for listing in listings if isinstance(listing, str)]
        held = {
            connection.name: listing
            for connection, listing in zip(chosen, listings, strict=True)
            if not isinstance(listing, str)
        }
        if found := _matching(query, held):
            lines += [_described(name, tool) for name, tool in found[:_IN_FULL]]
            if rest := [f"{name}/{tool.name}" for name, tool in found[_IN_FULL:]]:
                lines.append(f"Weaker matches: {_some(rest, 20)}")
        else:
            lines.append("No tool matches. All tools:" if query.strip() else "Tools by server:")
            lines += [f"{name}: {_some([t.name for t in held[name]], _BY_NAME)}" for name in held]
        return "\n".join(lines)

    async def call(self, server: str, tool: str, arguments: dict[str, object]) -> Output:
        result = await self._named(server).call(tool, arguments)
        parts = [self._part(block) for block in result.content]
        text = "\n".join(str(part.content) for part in parts)
        if not text and result.structured_content is not None:
            text = msgspec.json.encode(result.structured_content).decode()
        shown = [image for part in parts for image in part.images]
        return Output(text, error=bool(result.is_error), images=shown)

    async def aclose(self) -> None:
        await asyncio.gather(*(each.aclose() for each in self._connections.values()))

    def _named(self, server: str) -> Connection:
        if server not in self._connections:
            raise ToolError(
                f"There is no MCP server {server!r}. {suggest(server, self._connections)}"
            )
        return self._connections[server]

    async def _listing(self, connection: Connection) -> list[types.Tool] | str:
        """The server's tools, or why they are missing."""
        try:
            return await asyncio.wait_for(connection.tools(), self._patience)
        except TimeoutError:
            return f"The MCP server {connection.name} has not answered yet. Search again later."
        except ToolError as error:
            return str(error)

    def _part(self, block: types.ContentBlock) -> Output:
        held = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(held, types.TextContent | types.TextResourceContents):
            return Output(held.text)
        if isinstance(held, types.ResourceLink):
            return Output(f"[{held.name}: {held.uri}]")
        try:
            data = base64.b64decode(
                held.blob if isinstance(held, types.BlobResourceContents) else held.data
            )
            if images.is_image(data) and self._host.model.config.images:
                return images.show(self._host, "The result", data)
            path = self._host.session.spills.store(data, "bin")
        except (ValueError, OSError, ToolError) as error:
            return Output(f"[{held.mime_type} content that could not be stored: {error}]")
        return Output(f"[{len(data):,} bytes of {held.mime_type}, stored at {path}]")


def _matching(query: str, held: dict[str, list[types.Tool]]) -> list[tuple[str, types.Tool]]:
    """Best first. A tool's exact name finds it alone; otherwise rare words count for most."""
    tools = [(name, tool) for name, listing in held.items() for tool in listing]
    if exact := [(n, t) for n, t in tools if query.strip() in (t.name, f"{n}/{t.name}")]:
        return exact
    texts = [(t.name.lower(), f"{n} {t.description or ''}".lower()) for n, t in tools]
    scores = [0.0] * len(tools)
    for word in {pair or word for pair, word in _WORD.findall(query.lower())[:50]}:
        weights = [_weight(word, name, about) for name, about in texts]
        matches = sum(1 for weight in weights if weight) or 1
        scores = [score + weight / matches for score, weight in zip(scores, weights, strict=True)]
    ranked = sorted(range(len(tools)), key=lambda index: -scores[index])
    return [tools[index] for index in ranked if scores[index]]


def _weight(word: str, name: str, about: str) -> int:
    return (3 if word in name else 0) + (1 if word in about else 0)


def _described(server: str, tool: types.Tool) -> str:
    about = one_line(clean(tool.description or ""), _LONGEST_DESCRIPTION)
    entry = {"server": server, "tool": tool.name, "about": about, "arguments": tool.input_schema}
    return msgspec.json.encode(entry).decode()


def _some(names: list[str], most: int) -> str:
    more = f", and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
