"""What the agent may do without asking, and how it asks for the rest."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, Protocol, get_args

from msgspec import Struct

from lowtide.context.journal import Journal
from lowtide.context.view import View
from lowtide.core.errors import ToolError
from lowtide.core.events import Mode as Mode
from lowtide.core.events import ModeSet, Queued
from lowtide.core.hunks import Hunk
from lowtide.core.text import clean

MODES: tuple[Mode, ...] = get_args(Mode)  # strictest first
DEFAULT_MODE: Mode = "workspace-write"

Decision = Literal["once", "session", "always", "deny"]
# Why the mode does not cover a call.
Excess = Literal[
    "read-only",
    "outside-workspace",
    "git-folder",
    "credentials",
    "broad-workspace",
    "leaves-sandbox",
    "no-sandbox",
    "unconfined",
    "host",
    "port",
    "mcp",
    "other",
]


class Approval(Struct, frozen=True):
    """A question for the user. `cause` and `subject` let an interface word it in any language."""

    tool: str
    action: str  # the command or path, whole
    reason: str  # why the mode does not cover it
    scope: str  # what a yes for the session covers, in words: "commands outside the sandbox"
    remedy: str = "Run with --permission-mode full-access to allow it."
    cause: Excess = "other"
    subject: str = ""  # the folder, host or command prefix that `scope` speaks of
    always: str = ""  # what a yes for good covers, in words, if it can be saved
    hunks: Sequence[Hunk] = ()  # what an edit would change
    call: str = ""  # the id of the call that asks

    @property
    def choices(self) -> tuple[Decision, ...]:
        """The answers to offer, beside a `Denial`."""
        if self.always:
            return ("once", "session", "always", "deny")
        return ("once", "session", "deny")


class Denial(Struct, frozen=True):
    """No, and why. The model gets `reason` as a message from the user."""

    reason: str


Answer = Decision | Denial
Asker = Callable[[Approval], Awaitable[Answer]]


class Declined(ToolError):
    """The call was not allowed, and so did not run."""


class DeclinedWithReason(Declined):
    """The user has said why. The model should hear that before it does anything else."""


class SavedRules(Protocol):
    """The answers that the user gave for good."""

    def covers(self, approval: Approval) -> bool: ...

    def save(self, approval: Approval) -> None: ...


def stricter(one: Mode, other: Mode) -> Mode:
    return min(one, other, key=MODES.index)


def mode_is_unknown(view: View) -> bool:
    """Format 1 logged no mode, so such a session may have been read-only."""
    return view.mode is None and view.header is not None and view.header.version == 1


def mode_on_opening(view: View, usual: Mode = DEFAULT_MODE) -> Mode:
    """The mode in which a session starts or resumes. A log can only make it stricter."""
    return "read-only" if mode_is_unknown(view) else stricter(view.mode or usual, usual)


class Permissions:
    """One session's. Only the user widens them: never the log, a summary or a tool.

    A subagent's follow its `parent`'s, and share the user's answers.
    """

    def __init__(
        self,
        journal: Journal,
        mode: Mode,
        ask: Asker | None = None,
        parent: "Permissions | None" = None,
    ) -> None:
        self._journal, self._parent = journal, parent
        self.chosen = mode
        self.ask = ask
        self.saved: SavedRules | None = parent.saved if parent else None
        # What holds the mode at read-only, such as plan mode.
        self.read_only_for: set[str] = set(parent.read_only_for) if parent else set()
        self.waited = 0.0  # seconds spent on the user's answers
        self._granted: set[tuple[str, bool]] = parent._granted if parent else set()
        # Parallel calls ask one at a time.
        self._asking: asyncio.Lock = parent._asking if parent else asyncio.Lock()

    @property
    def mode(self) -> Mode:
        """The mode in force."""
        if self.read_only_for:
            return "read-only"
        return stricter(self.chosen, self._parent.mode) if self._parent else self.chosen

    def change(self, mode: Mode) -> None:
        self.chosen = mode
        self._granted.clear()
        self.record()

    def record(self) -> None:
        if self._journal.view.mode != self.chosen:
            self._journal.append(ModeSet(self.chosen))

    def covers(self, approval: Approval) -> bool:
        if self.mode == "full-access" or self._grant(approval) in self._granted:
            return True
        return bool(self.saved and not self._held(approval) and self.saved.covers(approval))

    async def require(self, approval: Approval) -> None:
        """Return if the action is allowed. Otherwise raise `Declined`, which tells the model."""
        if self.covers(approval):
            return
        if self.ask is None:
            raise Declined(
                f"Refused: {approval.reason}, and nobody can be asked. {approval.remedy}"
            )
        async with self._asking:
            started = time.monotonic()
            answer = "once" if self.covers(approval) else await self.ask(approval)
            for permissions in filter(None, (self, self._parent)):
                permissions.waited += time.monotonic() - started
            if answer == "always" and approval.always and self.saved:
                self.saved.save(approval)
            if answer in ("session", "always") and not self.covers(approval):
                self._granted.add(self._grant(approval))
        if isinstance(answer, Denial) and answer.reason.strip():
            self._pass_on(clean(answer.reason))
            raise DeclinedWithReason(
                "The user declined this call, so it did not run. Their reason follows."
            )
        if answer not in ("once", "session", "always"):
            raise Declined(
                "The user declined this call, so it did not run. Do not try it another way; "
                "ask what they want."
            )

    def _held(self, approval: Approval) -> bool:
        """A yes that was given for ordinary work does not let a plan or a search change things."""
        return bool(self.read_only_for) and approval.cause != "host"

    def _grant(self, approval: Approval) -> tuple[str, bool]:
        return approval.scope, self._held(approval)

    def _pass_on(self, reason: str) -> None:
        """The user speaks to the main agent, whose subagents hear what steers it."""
        (self._parent or self)._journal.append(Queued(reason, steer=True))
