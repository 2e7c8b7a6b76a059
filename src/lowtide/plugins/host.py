"""The host: what a plugin can see of an agent, and where it registers its tools and the rest."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from lowtide.config.model import Model
from lowtide.config.presets import KEY_VARIABLES
from lowtide.config.settings import Settings
from lowtide.context.engine import Engine
from lowtide.context.extension import Policy, Summarizer
from lowtide.context.intake import Output
from lowtide.core.effects import Effect
from lowtide.core.errors import UsageError
from lowtide.core.events import Declared, Queued, State, ToolSpec
from lowtide.core.hunks import Hunk
from lowtide.core.live import Notice, ToolOutput
from lowtide.core.outcome import Outcome
from lowtide.core.redactor import Redactor
from lowtide.core.request import Provider
from lowtide.plugins.commands import Command, Question, Questioner
from lowtide.plugins.hooks import Hooks
from lowtide.plugins.permissions import Approval, Permissions
from lowtide.plugins.rules import Rules
from lowtide.plugins.schema import Arguments, schema_of
from lowtide.store.session import Session

_UNREPORTED = "unreported-cost"


class ToolCall(Struct):
    """What a tool is given beside its arguments."""

    host: "Host"
    id: str
    limit: int  # the estimated tokens that a result may have before it is spilled
    name: str = ""
    arguments: Any = None
    effect: Effect = Effect("unknown")
    path: str = ""  # the real path of the declared file, which is the one that was allowed
    partial: Output | None = None  # set it, and it is the result if the call is stopped

    def show(self, text: str) -> None:
        """Show the user more of the output, while the call runs."""
        session = self.host.session
        session.emit(ToolOutput(self.id, session.spills.redactor.text(text)))


class Tool(Struct, frozen=True):
    """`arguments` is a msgspec Struct, or a JSON Schema if `run` takes a plain dict.

    `run` raises `ToolError` to fail. `read_only` tools run in parallel, and their results may be
    cleared. A `paged` tool keeps within `ToolCall.limit` itself, so that reading a spill file
    never spills again; it may be run a second time with a lower limit.

    The gate judges each call by `effect`. A tool that can tell more from the arguments gives
    `approval`, which returns what to ask, or None if the call stays within the mode. `preview`
    gives the changes that an edit would make, and `parallel` says that a call disturbs no other.
    """

    name: str
    description: str
    arguments: Arguments
    run: Callable[[Any, ToolCall], Awaitable[Output | str]]
    read_only: bool = False
    paged: bool = False
    effect: Declared | None = None
    approval: Callable[[Any, ToolCall], Awaitable[Approval | None]] | None = None
    preview: Callable[[Any, ToolCall], Awaitable[Sequence[Hunk]]] | None = None
    parallel: Callable[[Any], bool] | None = None

    @property
    def declared(self) -> Declared:
        return self.effect or Declared("read" if self.read_only else "unknown")

    def spec(self) -> ToolSpec:
        return ToolSpec(
            name=self.name,
            description=self.description,
            parameters=schema_of(self.arguments),
            read_only=self.read_only,
            effect=self.effect,
        )


async def within_mode(given: Any, call: ToolCall) -> None:
    """The `approval` of a tool that can do nothing beyond the mode, whatever it is given."""


class Task(Struct, frozen=True, kw_only=True):
    """Work for a subagent. `prepare` gets its host, once that is open and before it starts."""

    prompt: str
    prepare: Callable[["Host"], None]
    read_only: bool = False
    model: str | None = None
    max_steps: int | None = None
    max_cost: float | None = None


def require_prices(model: Model, what: str) -> None:
    if model.config.prices is None:
        raise UsageError(
            f"{what} needs prices. Set `prices` for the model {model.id}.",
            code="no-prices",
            what=what,
            model=model.id,
        )


class Host(Hooks):
    """One open session. `parent` is the host that a subagent works for."""

    engine: Engine  # there from the `start` hook on, and replaced when the model is
    delegate: Callable[[Task], Awaitable[Outcome]]

    def __init__(
        self,
        *,
        settings: Settings,
        session: Session,
        workspace: Path,
        permissions: Permissions,
        model: Model,
        questioner: Questioner | None = None,
        parent: "Host | None" = None,
        prompt_waits: bool = False,
    ) -> None:
        super().__init__(self.warn)
        self.settings, self.session, self.workspace = settings, session, workspace
        self.permissions, self.model = permissions, model
        self.questioner, self.parent = questioner, parent
        self.prompt_waits = prompt_waits  # the first turn follows the start with nothing between
        permissions.saved = Rules(settings.home, workspace)
        self.tools: dict[str, Tool] = {}
        self.commands: dict[str, Command] = {}
        self.providers: dict[str, Callable[[Model], Provider]] = {}
        self.summarizers: dict[str, Summarizer] = {}
        self.policies: list[Policy] = []
        # Sections of the system prompt. A resumed session keeps the prompt that it began with.
        self.instructions: list[str] = []
        self.badges: dict[str, str] = {}  # a word or two from each plugin, for a status line
        self.jobs: dict[int, str] = {}  # the command of each background job that is running
        # Gives the paths that differ from the session's start, or None if that is not known.
        self.changed_files: Callable[[], Awaitable[list[str] | None]] | None = None
        # Is entered around each call that the gate has let through, a subagent's too.
        self.recording: Callable[[ToolCall], AbstractAsyncContextManager[None]] | None = None
        self.cost_limit: float | None = None  # the value of `spent` at which this turn stops

    def add_tool(self, tool: Tool) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
            raise ValueError(f"{tool.name!r}: a tool's name has up to 64 of A-Z, a-z, 0-9, _ and -")
        self.tools[tool.name] = tool

    def add_command(self, command: Command) -> None:
        self.commands[command.name] = command

    def tell(
        self, text: str, /, code: str = "", *, warning: bool = False, **values: object
    ) -> None:
        """Tell the user something. The model does not see it. `code` is as an error's."""
        masked = self.session.spills.redactor.text
        particulars = {name: masked(str(value)) for name, value in values.items()}
        self.session.emit(Notice(masked(text), warning=warning, code=code, values=particulars))

    def warn(self, text: str, /, code: str = "", **values: object) -> None:
        self.tell(text, code, warning=True, **values)

    async def ask(self, question: Question) -> str | None:
        """The user's answer, or None if they back out or nobody can be asked."""
        return await self.questioner(question) if self.questioner else None

    def steer(self, text: str) -> None:
        """Deliver `text` before the next step, as the user's own words. They must be that."""
        self.session.append(Queued(text, steer=True))

    def state(self, key: str) -> Any:
        """What `save` last logged under `key`, in this process or an earlier one."""
        return self.session.view.state.get(key)

    def save(self, key: str, value: Any) -> None:
        """Log a JSON value, or with None remove it."""
        if value != self.state(key):
            self.session.append(State(key, value))

    @property
    def spent(self) -> float:
        """The session's cost in USD, with our estimate where a server reported no usage."""
        return (self.session.view.totals.cost or 0.0) + float(self.state(_UNREPORTED) or 0)

    def charge(self, estimate: float) -> None:
        """Count the cost of a request whose usage the server did not report."""
        self.save(_UNREPORTED, (self.state(_UNREPORTED) or 0) + estimate)
        if self.parent:
            self.parent.charge(estimate)

    @cached_property
    def environment(self) -> dict[str, str]:
        """The environment for child processes, which holds no key."""
        redact = Redactor(self.settings.secrets).text
        hidden = {*KEY_VARIABLES, *(m.model.key_source for m in self.settings.listed.values())}
        variables = self.settings.environment.items()
        return {k: v for k, v in variables if k not in hidden and redact(v) == v}
