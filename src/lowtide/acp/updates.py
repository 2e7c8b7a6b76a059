"""A session's events as the updates that an editor shows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acp import schema

from lowtide.agent.narration import narrate
from lowtide.core import calls, hunks
from lowtide.core.events import Call, Reply, Result, User
from lowtide.core.live import Delta, Live, Notice, ToolStarted
from lowtide.core.text import without_escapes

_KINDS: dict[str, Any] = {
    **dict.fromkeys(("write", "edit"), "edit"),
    **dict.fromkeys(("glob", "grep", "recall", "web_search", "mcp_search"), "search"),
    "read": "read",
    "bash": "execute",
    "web_fetch": "fetch",
    "todo_write": "think",
}


class Updates:
    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._running: dict[str, tuple[str, Call]] = {}  # a call's id -> the editor's id, the call
        self._started = 0

    def live(self, event: Live) -> Iterator[Any]:
        match event:
            case Delta(kind="text"):
                yield said(event.text)
            case Delta():
                yield _thought(event.text)
            case ToolStarted():
                yield self._start(event.call)
            case Result() if event.call in self._running:
                yield self._end(event)
        if line := narrate(event):
            warning = isinstance(event, Notice) and event.warning
            yield (said if warning else _thought)(f"\n\n{line}\n\n")

    def past(self, event: Live) -> Iterator[Any]:
        """For a session that is loaded, whose deltas are long gone."""
        if isinstance(event, User):
            yield schema.UserMessageChunk(content=_text(event.text))
        elif isinstance(event, Reply):
            if event.reasoning:
                yield _thought(event.reasoning)
            if event.text:
                yield said(event.text)
            yield from map(self._start, event.calls)
        else:
            yield from self.live(event)

    def running(self, tool: str) -> str:
        """The call that an approval is for. A subagent's is shown on the call that started it."""
        running = self._running.values()
        same = (shown for shown, call in running if call.name == tool)
        return next(same, None) or next((shown for shown, _ in running), tool)

    def _start(self, call: Call) -> schema.ToolCallStart:
        # A model may use an id again, and an editor needs each to be unique in the session.
        self._started += 1
        self._running[call.id] = (shown := f"{call.id}#{self._started}", call)
        path = self._path(call)
        return schema.ToolCallStart(
            tool_call_id=shown,
            title=f"{call.name} {calls.subject(call)}",
            kind=_KINDS.get(call.name, "other"),
            status="in_progress",
            locations=[schema.ToolCallLocation(path=path)] if path else [],
            raw_input=calls.arguments(call),
        )

    def _end(self, result: Result) -> schema.ToolCallProgress:
        shown, call = self._running.pop(result.call)
        content: list[Any] = [verbatim(result.original or result.text)]
        if result.hunks and (path := self._path(call)):
            content = [*_hunks(path, result.hunks), *content]
        status: Any = "failed" if result.error else "completed"
        return schema.ToolCallProgress(tool_call_id=shown, status=status, content=content)

    def _path(self, call: Call) -> str | None:
        path = calls.path_in(calls.arguments(call))
        return str(self._workspace / path) if path else None


def said(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=_text(text))


def fenced(text: str) -> str:
    """Editors render Markdown. In a fence that it cannot close, text stays text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{without_escapes(text)}\n{fence}\n"


def verbatim(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=_text(fenced(text)))


def _thought(text: str) -> schema.AgentThoughtChunk:
    return schema.AgentThoughtChunk(content=_text(text))


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def _hunks(path: str, changes: list[hunks.Hunk]) -> Iterator[Any]:
    for hunk in changes:
        old, new = hunks.side(hunk, "-"), hunks.side(hunk, "+")
        yield schema.FileEditToolCallContent(path=path, old_text=old or None, new_text=new)
        if hunk.cut:
            yield verbatim("The rest is not shown")
