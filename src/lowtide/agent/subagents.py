"""The `subagent` tool: hands a task to a second agent with its own context and log. Only its
report enters this session, and its cost counts here."""

from typing import Annotated

from msgspec import Meta, Struct

from lowtide.context.compaction import shares
from lowtide.context.compaction.quotes import quoted
from lowtide.context.markers import escaped
from lowtide.core.events import Attempt, Reply, Result
from lowtide.core.hunks import Hunk
from lowtide.core.live import Live, Notice, SubagentEvent
from lowtide.core.outcome import Outcome
from lowtide.core.prompts import prompt
from lowtide.core.text import one_line
from lowtide.plugins import Host, Output, Section, Task, Tool, ToolCall, Veto, within_mode

_MOST_ROOM = 100_000  # tokens; the user's words get a share of it, as in a checkpoint
_LIMITS = {"max-steps": "it used all its steps", "max-cost": "it met the limit on cost"}


class Settings(Section):
    model: Annotated[str | None, Meta(description="A model id. Default: the session's.")] = None
    max_steps: Annotated[int, Meta(gt=0, description="The most steps for one task.")] = 100
    max_cost: Annotated[
        Annotated[float, Meta(gt=0)] | None, Meta(description="The most USD for one task.")
    ] = None


class Assignment(Struct):
    prompt: str
    read_only: bool = False


def setup(host: Host, settings: Settings) -> None:
    if (header := host.session.view.header) and header.subagent:
        host.instructions.append(prompt("subagent"))
        return

    async def subagent(given: Assignment, call: ToolCall) -> Output:
        follower = _Follower(call, read_only=given.read_only)
        task = Task(
            prompt=f"Your task:\n{escaped(given.prompt)}",
            prepare=follower.prepare,
            read_only=given.read_only,
            model=settings.model,
            max_steps=settings.max_steps,
            max_cost=settings.max_cost or host.cost_limit,  # with either, its model needs prices
        )
        return follower.report(await host.delegate(task))

    tool = Tool(
        "subagent",
        prompt("tool-subagent"),
        Assignment,
        subagent,
        approval=within_mode,  # each of its own calls passes the gate
        parallel=lambda given: given.read_only,
    )
    host.add_tool(tool)


class _Follower:
    """Shows a subagent's work as it goes, books its cost, and keeps what the report needs."""

    def __init__(self, call: ToolCall, *, read_only: bool) -> None:
        self._call, self._parent, self._read_only = call, call.host, read_only
        self._session = self._said = ""
        self._hunks: list[Hunk] = []
        self._relayed = 0

    def prepare(self, child: Host) -> None:
        self._session = child.session.id
        _pass_on_rules(self._parent, child)
        if self._read_only:
            child.on("before_tool", _veto_edits)
        child.on("before_step", lambda: self._relay(child))
        child.on("after_turn", lambda _: self._relay(child))
        child.session.listeners.append(self._hear)

    def report(self, outcome: Outcome) -> Output:
        if outcome.status == "done":
            return self._output(outcome.text)
        cause = _LIMITS.get(outcome.cause or "", outcome.text)
        output = self._output(self._said)
        output.status, output.error = f"[the subagent did not finish: {cause}]", True
        return output

    def _relay(self, child: Host) -> None:
        """What the user types meanwhile waits for the parent, and the subagent hears it now."""
        for seq, queued in self._parent.session.view.queue.items():
            if queued.steer and seq > self._relayed:
                self._relayed = seq
                child.steer(prompt("subagent-steered", text=queued.text))

    def _output(self, text: str) -> Output:
        if changed := ", ".join(dict.fromkeys(hunk.path for hunk in self._hunks)):
            text = f"{text}\n[the subagent edited: {one_line(changed, 2_000)}]"
        return Output(text, hunks=self._hunks)

    def _hear(self, event: Live) -> None:
        parent = self._parent
        # Each request is booked as it ends, so no interrupt or crash loses its cost.
        if isinstance(event, Reply | Attempt) and event.usage:
            paid = Attempt(
                purpose="subagent",
                model=event.model,
                usage=event.usage,
                cost=event.cost,
                seconds=event.seconds,
                session=self._session,
                call=self._call.id,
            )
            parent.session.append(paid)
        if isinstance(event, Reply | Result):
            if isinstance(event, Reply):
                self._said = event.text or self._said
            else:
                self._hunks += event.hunks
            self._call.partial = self._output(self._said)
        if isinstance(event, Notice) and event.warning:
            parent.warn(f"Subagent: {event.text}")
        else:
            parent.session.emit(SubagentEvent(self._call.id, self._session, event))


def _pass_on_rules(parent: Host, child: Host) -> None:
    """No pattern can tell a rule from the rest, so the subagent gets all that the user said."""
    view = parent.session.view
    for pin in view.pins:
        child.engine.pin(pin)
    room = shares.room(child.session.view, child.engine.budget)
    said = quoted(view, view.items, min(room // 2, _MOST_ROOM))
    blocks = (f"<user-said>\n{quote.body}\n</user-said>" for quote in said.quotes)
    text = prompt("subagent-user-said", quotes="\n".join(blocks))
    child.engine.intake().prompt(text, steers=True)
    if said.left_out:
        # Once a fold leaves words out, its summary states the instructions that stand.
        summary = view.checkpoint and f"That agent's notes on them:\n{view.checkpoint.summary}"
        child.session.note(f"{prompt('subagent-left-out')}\n{summary or ''}".rstrip())


def _veto_edits(call: ToolCall) -> Veto | None:
    if call.effect.kind == "edit":
        return Veto("your task is read-only. Put what should change in your report.")
    return None
