"""A session's events as the updates that an editor shows."""

from collections.abc import Iterator
from pathlib import Path
from secrets import token_hex
from typing import Any

from acp import schema

from lowtide.acp.content import diffs, said, text_block, thought, verbatim
from lowtide.agent.activity import Activity, OpenCall
from lowtide.agent.narration import narrate
from lowtide.core import calls
from lowtide.core.events import FilesChanged, Reply, Result, User
from lowtide.core.live import Compacting, Delta, Live, Notice, SubagentEvent, ToolStarted
from lowtide.plugins.permissions import Approval
from lowtide.tools.todo import todos_in

_KINDS: dict[str, Any] = {
    **dict.fromkeys(("write", "edit"), "edit"),
    **dict.fromkeys(("glob", "grep", "recall", "web_search", "mcp_search"), "search"),
    "read": "read",
    "bash": "execute",
    "web_fetch": "fetch",
    "todo_write": "think",
}
_PLAN_TAG = "<plan>\n"


class Updates:
    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._activity = Activity()
        self._output_sent: dict[str, str] = {}
        self._summary: str | None = None  # the editor's id for it, while one is being written
        self._tail = ""  # of the reply so far: too little to hold the whole of `_PLAN_TAG`

    def live(self, event: Live) -> Iterator[Any]:
        self._activity.apply(event)
        match event:
            case Delta(kind="text"):
                yield self._reply(event.text)
            case Delta():
                yield thought(event.text)
            case Compacting():
                yield from self._of_summary(event)
            case SubagentEvent() if within := self._activity.calls.get(event.call):
                yield from self._of_calls(event.event, within)
            case _:
                yield from self._of_calls(event, within=None)
        if line := narrate(event):
            yield (said if isinstance(event, Notice | FilesChanged) else thought)(f"\n\n{line}\n\n")

    def past(self, event: Live) -> Iterator[Any]:
        """For a session that is loaded, whose signals are long gone."""
        yield from self.live(event)
        if isinstance(event, User):
            yield schema.UserMessageChunk(content=text_block(event.text))
        elif isinstance(event, Reply):
            if event.reasoning:
                yield thought(event.reasoning)
            if event.text:
                yield self._reply(event.text)
            for call in event.calls:
                yield from self.live(ToolStarted(call))

    def outputs(self) -> Iterator[Any]:
        """What running calls have printed, for those that have printed more."""
        now = {shown: call.output for shown, call in self._running() if call.output}
        for shown, output in now.items():
            if output != self._output_sent.get(shown):
                yield schema.ToolCallProgress(tool_call_id=shown, content=[verbatim(output)])
        self._output_sent = now

    def asking(self, approval: Approval) -> str | None:
        """The editor's id of the call that wants `approval`. A background job has none."""
        for shown, running in self._running():
            if running.call.name == approval.tool and approval.call in ("", running.call.id):
                return shown
        return None

    def _running(self) -> Iterator[tuple[str, OpenCall]]:
        for outer in self._activity.running:
            yield _id(outer, within=None), outer
            for inner in outer.subagent.running if outer.subagent else ():
                yield _id(inner, within=outer), inner

    def _reply(self, more: str) -> schema.AgentMessageChunk:
        """Markdown takes the lines after a tag for HTML, up to a blank one, and may hide them."""
        sent, text = self._tail, self._tail + more
        self._tail = text[1 - len(_PLAN_TAG) :]
        return said(text.replace(_PLAN_TAG, f"{_PLAN_TAG}\n").removeprefix(sent))

    def _of_summary(self, progress: Compacting) -> Iterator[Any]:
        """It shows as a call, which is the protocol's one way to show work beside the reply."""
        if progress.done and self._summary:
            yield schema.ToolCallProgress(tool_call_id=self._summary, status="completed")
            self._summary = None
        elif not (progress.done or self._summary):
            self._summary = token_hex(8)
            yield schema.ToolCallStart(
                tool_call_id=self._summary,
                title="Writing a summary",
                kind="think",
                status="in_progress",
            )

    def _of_calls(self, event: Live, within: OpenCall | None) -> Iterator[Any]:
        """`within` is the call of the subagent whose event it is."""
        activity = within.subagent if within and within.subagent else self._activity
        if isinstance(event, ToolStarted):
            yield self._start(activity.calls[event.call.id], within)
        elif isinstance(event, Result) and (ended := activity.finished) and ended.started:
            yield self._end(ended, within, event)
            if not (event.error or within) and (todos := todos_in(ended.call)):
                entries = [
                    schema.PlanEntry(content=todo.content, status=todo.status, priority="medium")
                    for todo in todos
                ]
                yield schema.AgentPlanUpdate(entries=entries)

    def _start(self, started: OpenCall, within: OpenCall | None) -> schema.ToolCallStart:
        call, given = started.call, calls.arguments(started.call)
        path = calls.path_in(given)
        return schema.ToolCallStart(
            tool_call_id=_id(started, within),
            title=f"{'subagent: ' if within else ''}{call.name} {calls.subject(call)}",
            kind=_KINDS.get(call.name, "other"),
            status="in_progress",
            locations=[schema.ToolCallLocation(path=str(self._workspace / path))] if path else [],
            raw_input=given,
        )

    def _end(
        self, ended: OpenCall, within: OpenCall | None, result: Result
    ) -> schema.ToolCallProgress:
        changes = [] if ended.subagent else result.hunks  # its own calls have shown them
        return schema.ToolCallProgress(
            tool_call_id=_id(ended, within),
            status="failed" if result.error else "completed",
            content=[*diffs(self._workspace, changes), verbatim(result.original or result.text)],
        )


def _id(call: OpenCall, within: OpenCall | None) -> str:
    """A model may use an id again, and an editor needs each to be unique in the session."""
    own = f"{call.call.id}#{call.number}"
    return f"{_id(within, None)}/{own}" if within else own
