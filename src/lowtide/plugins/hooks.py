"""The moments at which a plugin is called, and what it may answer."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct

from lowtide.core.events import Cause

Hook = Literal[
    "start",  # (): the agent is open, before its envelope is made; tools may still be added
    "before_turn",  # (User): a prompt has been logged
    "before_step",  # () -> Stop: before pressure is checked and a request is made
    "request_error",  # (ModelError)
    "before_tool",  # (ToolCall) -> Veto: before the user is asked, and before the tool runs
    "after_tool",  # (Call, Output): before the output is fitted; the listener may change it
    "after_turn",  # (Reply) -> Continue or Stop: the model has answered
    "turn_end",  # (): the turn is over, however it ended; `TurnEnd` is logged next
    "before_compaction",  # (Fold)
    "after_compaction",  # (Checkpoint)
    "close",  # ()
]


class Veto(Struct, frozen=True):
    """The call does not run, in any mode. The model is given `reason`."""

    reason: str


class Continue(Struct, frozen=True):
    """The model goes on working. It is given `note`, as the harness's words."""

    note: str = ""


class Stop(Struct, frozen=True):
    """The turn ends as failed. The user is given `reason`."""

    reason: str
    cause: Cause = "stopped"


Verdict = Veto | Continue | Stop
Listener = Callable[..., object]


class Hooks:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._listeners: defaultdict[Hook, list[Listener]] = defaultdict(list)

    def on(self, hook: Hook, listener: Listener) -> None:
        self._listeners[hook].append(listener)

    async def fire(self, hook: Hook, *arguments: Any) -> None:
        await self.decide(hook, *arguments)

    async def decide(self, hook: Hook, *arguments: Any) -> Verdict | None:
        """Call each listener in turn, until one gives a verdict.

        One that raises is named and dropped, and the session goes on. A guard is never dropped:
        if it raises, the call is vetoed.
        """
        for listener in tuple(self._listeners[hook]):
            try:
                answer = listener(*arguments)
                if isinstance(answer, Awaitable):
                    answer = await answer
            except Exception as error:
                fault = f"The {hook} listener of {listener.__module__} failed: {error!r}"
                self._warn(fault)
                if hook == "before_tool":
                    return Veto(fault)
                self._listeners[hook].remove(listener)
            else:
                if isinstance(answer, Verdict):
                    return answer
        return None
