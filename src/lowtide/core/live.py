"""Signals: what interfaces show as it happens, and what is not logged."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from lowtide.core.errors import Fault
from lowtide.core.events import Call, Logged
from lowtide.core.prices import Usage


class Signal(Struct, omit_defaults=True, tag_field="type"):
    pass


class Delta(Signal, tag="delta"):
    """More of the reply that is being written."""

    kind: Literal["text", "reasoning"]
    text: str


class CallSoFar(Signal, tag="call/progress"):
    """The model is still writing a long call. It comes every few seconds, as the call grows."""

    tool: str
    chars: int


class Retrying(Signal, tag="retrying"):
    """The request failed and is sent again. The deltas since the last reply are void."""

    error: str
    seconds: float
    usage: Usage | None = None
    fault: Fault | None = None


class ToolStarted(Signal, tag="tool/start"):
    call: Call


class ToolOutput(Signal, tag="tool/output"):
    """More of what the running call with the id `call` has printed."""

    call: str
    text: str


class SubagentEvent(Signal, tag="subagent"):
    """Something that happened in `session`, which works for the call with the id `call`."""

    call: str
    session: str
    event: "Live"


class Compacting(Signal, tag="compacting"):
    """A summary is being written; `chars` of it have come. The last signal is `done`."""

    chars: int = 0
    done: bool = False


class Notice(Signal, tag="notice"):
    """Something that the user should know. `code` and `values` are as those of an error."""

    text: str
    warning: bool = False
    code: str = ""
    values: dict[str, str] = {}


class Switched(Signal, tag="switched"):
    """The agent has left its session for this one."""

    session: str


Live = (
    Logged
    | Delta
    | CallSoFar
    | Retrying
    | ToolStarted
    | ToolOutput
    | SubagentEvent
    | Compacting
    | Notice
    | Switched
)
Emit = Callable[[Live], None]
