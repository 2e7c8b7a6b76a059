"""What the agent may do without asking, and how it asks for the rest."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Literal, get_args

from msgspec import Struct

from lowtide.core.errors import ToolError

Mode = Literal["read-only", "workspace-write", "full-access"]
MODES: tuple[Mode, ...] = get_args(Mode)
Answer = Literal["once", "session", "deny"]


class Approval(Struct, frozen=True):
    """A question for the user."""

    tool: str
    action: str  # the command or path, whole
    reason: str  # why the mode does not cover it
    scope: str  # what a yes for the session covers, in words: "commands outside the sandbox"
    remedy: str = "Run with --permission-mode full-access to allow it."


Asker = Callable[[Approval], Awaitable[Answer]]


class Permissions:
    """Comes from the user alone: never from the log, a summary or a tool."""

    def __init__(self, mode: Mode = "workspace-write", ask: Asker | None = None) -> None:
        self.mode: Mode = mode
        self.ask = ask
        self.waited = 0.0  # seconds spent on the user's answers
        self._granted: set[str] = set()
        self._asking = asyncio.Lock()  # parallel calls ask one at a time

    def change(self, mode: Mode) -> None:
        self.mode = mode
        self._granted.clear()

    async def require(self, approval: Approval) -> None:
        """Return if the action is allowed. Otherwise tell the model why not."""
        if self._covers(approval):
            return
        if self.ask is None:
            raise ToolError(
                f"Refused: {approval.reason}, and nobody can be asked. {approval.remedy}"
            )
        async with self._asking:
            started = time.monotonic()
            answer = "once" if self._covers(approval) else await self.ask(approval)
            self.waited += time.monotonic() - started
            if answer == "session":
                self._granted.add(approval.scope)
        if answer not in ("once", "session"):
            raise ToolError("The user refused this. Do not try it another way; ask what they want.")

    def _covers(self, approval: Approval) -> bool:
        return self.mode == "full-access" or approval.scope in self._granted
