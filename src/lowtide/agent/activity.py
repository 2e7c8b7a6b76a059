"""What an agent is doing at this moment, which no log has yet. Every interface draws this."""

import time
from typing import Literal

from msgspec import Struct

from lowtide.core.events import Attempt, Call, Continued, Note, Reply, Result, TurnEnd, User
from lowtide.core.live import (
    CallSoFar,
    Compacting,
    Delta,
    Live,
    Retrying,
    SubagentEvent,
    Switched,
    ToolOutput,
    ToolStarted,
)

Phase = Literal["waiting", "retrying", "thinking", "writing", "running", "compacting"]
_OUTPUT_KEPT = 4_000  # characters


class OpenCall(Struct):
    """A call that the model has made, until its result comes."""

    call: Call
    number: int  # counts the calls that an `Activity` has seen; a model may use an id again
    started: float | None = None  # None while it waits for the calls before it
    output: str = ""  # the end of what it has printed so far
    subagent: "Activity | None" = None


class Activity:
    """What an agent's events add up to: give each to `apply`. Times are of `time.monotonic`."""

    def __init__(self) -> None:
        self.text: list[str] = []  # the reply that is being written, piece by piece
        self.reasoning: list[str] = []
        self.call_so_far: CallSoFar | None = None  # a long call of that reply
        self.calls: dict[str, OpenCall] = {}  # by the call's id
        self.finished: OpenCall | None = None  # the call that the latest result answered
        self.shell_output = ""  # the end of what a command prints that is no call, such as `!ls`
        self.summary: int | None = None  # characters so far, while a summary is being written
        self.retry: Retrying | None = None  # set until the request that is sent again is answered
        self.steps = 0  # in this turn
        self.renewals = 0  # of the cache, since the last step
        self.turn_started: float | None = None
        self.thinking_started: float | None = None  # set until the reasoning gives way to text
        self.last_heard = time.monotonic()  # a long silence is how a hang shows
        self._numbered = 0

    @property
    def running(self) -> list[OpenCall]:
        return [each for each in self.calls.values() if each.started is not None]

    @property
    def phase(self) -> Phase:
        """The one thing to say of it. A summary may be written beside any other work."""
        if self.running:
            return "running"
        if self.thinking_started is not None:
            return "thinking"
        if self.text or self.call_so_far:
            return "writing"
        if self.retry:
            return "retrying"
        return "waiting" if self.summary is None else "compacting"

    def apply(self, event: Live) -> None:
        now = time.monotonic()
        match event:
            case Compacting():
                self.summary = None if event.done else event.chars
                return
            case Attempt(purpose="keep-warm", error=None):
                self.renewals += 1
                return
            case User(steers=False) | Continued():
                self.turn_started, self.steps = now, 0
            case Delta():
                self._extend_reply(event, now)
            case CallSoFar():
                self.call_so_far, self.thinking_started, self.retry = event, None, None
            case Retrying():
                self._end_reply()
                self.retry = event
            case Attempt(purpose="step"):
                self._end_reply()
            case Reply():
                self._end_reply()
                self.steps, self.renewals = self.steps + 1, 0
                self.calls = {call.id: self._opened(call) for call in event.calls}
            case ToolStarted(call=call):
                if call.id not in self.calls:
                    self.calls[call.id] = self._opened(call)
                self.calls[call.id].started = now
            case ToolOutput() if printing := self.calls.get(event.call):
                printing.output = (printing.output + event.text)[-_OUTPUT_KEPT:]
            case ToolOutput():
                self.shell_output = (self.shell_output + event.text)[-_OUTPUT_KEPT:]
            case Note():  # which is how the model is told that such a command has ended
                self.shell_output = ""
            case SubagentEvent() if delegating := self.calls.get(event.call):
                delegating.subagent = delegating.subagent or Activity()
                delegating.subagent.apply(event.event)
            case Result():
                known = self.calls.pop(event.call, None)
                self.finished = known or self._opened(Call(event.call, event.tool, arguments=""))
            case TurnEnd() | Switched():
                self._end_reply()
                self.calls, self.turn_started, self.shell_output = {}, None, ""
        self.last_heard = now

    def _opened(self, call: Call) -> OpenCall:
        self._numbered += 1
        return OpenCall(call, self._numbered)

    def _extend_reply(self, delta: Delta, now: float) -> None:
        self.retry = None
        if delta.kind == "text":
            self.text.append(delta.text)
            self.thinking_started = None
        else:
            self.reasoning.append(delta.text)
            self.thinking_started = self.thinking_started or now

    def _end_reply(self) -> None:
        self.text, self.reasoning = [], []
        self.thinking_started = self.retry = self.call_so_far = None
