"""What the agent may do without asking, and how it asks for the rest."""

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
        self._granted: set[str] = set()

    def change(self, mode: Mode) -> None:
        self.mode = mode
        self._granted.clear()

    async def require(self, approval: Approval) -> None:
        """Return if the action is allowed. Otherwise tell the model why not."""
        if self.mode == "full-access" or approval.scope in self._granted:
            return
        if self.ask is None:
            raise ToolError(
                f"Refused: {approval.reason}, and nobody can be asked. {approval.remedy}"
            )
        answer = await self.ask(approval)
        if answer == "session":
            self._granted.add(approval.scope)
        elif answer != "once":
            raise ToolError("The user refused this. Do not try it another way; ask what they want.")
