"""The `recall` tool: gets back whatever was spilled, pruned, cleared or compacted."""

import asyncio

from lowtide.context.recall import DESCRIPTION, NAME, Recall, recall
from lowtide.plugins import Host, Tool, ToolCall


def setup(host: Host, settings: object) -> None:
    async def run(asked: Recall, call: ToolCall) -> str:
        return await asyncio.to_thread(recall, host.session, asked, call.limit)

    host.add_tool(Tool(NAME, DESCRIPTION, Recall, run, read_only=True, paged=True))
