"""The host: what a plugin can see of an agent, and where it registers what it adds."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from lowtide.config.model import Model
from lowtide.config.presets import KEY_VARIABLES
from lowtide.config.settings import Settings
from lowtide.context.extension import Policy, Summarizer
from lowtide.core.live import Notice
from lowtide.core.request import Provider
from lowtide.plugins.permissions import Permissions
from lowtide.plugins.tool import Tool
from lowtide.store.session import Session

Hook = Literal[
    "start",  # (): the agent is open, before its envelope is made; tools may still be added
    "before_turn",  # (User): a prompt has been logged
    "before_step",  # (): before pressure is checked and a request is made
    "request_error",  # (ModelError)
    "after_tool",  # (Call, Output): before the output is fitted; the listener may change it
    "before_compaction",  # (Fold)
    "after_compaction",  # (Checkpoint)
    "close",  # ()
]


class Command(Struct, frozen=True):
    """A slash command. `run` gets the text after the name and returns the text to show.

    An `idle` command is refused at once while the agent is working.
    """

    name: str
    help: str
    run: Callable[[str], Awaitable[str]]
    usage: str = ""
    idle: bool = False

    @property
    def synopsis(self) -> str:
        return f"/{self.name} {self.usage}".rstrip()


class Host:
    def __init__(
        self,
        settings: Settings,
        session: Session,
        workspace: Path,
        permissions: Permissions,
        model: Model,
    ) -> None:
        self.settings, self.session, self.workspace = settings, session, workspace
        self.permissions, self.model = permissions, model
        self.tools: dict[str, Tool] = {}
        self.commands: dict[str, Command] = {}
        self.providers: dict[str, Callable[[Model], Provider]] = {}
        self.summarizers: dict[str, Summarizer] = {}
        self.policies: list[Policy] = []
        # Sections of the system prompt. A resumed session keeps the prompt that it began with.
        self.instructions: list[str] = []
        self.cost_limit: float | None = None  # the session's cost at which this turn stops
        self._listeners: defaultdict[Hook, list[Callable[..., Awaitable[None] | None]]]
        self._listeners = defaultdict(list)

    def add_tool(self, tool: Tool) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
            raise ValueError(f"{tool.name!r}: a tool's name has up to 64 of A-Z, a-z, 0-9, _ and -")
        self.tools[tool.name] = tool

    def add_command(self, command: Command) -> None:
        self.commands[command.name] = command

    def on(self, hook: Hook, listener: Callable[..., Awaitable[None] | None]) -> None:
        self._listeners[hook].append(listener)

    async def fire(self, hook: Hook, *arguments: Any) -> None:
        """Call each listener. One that raises is named and dropped, and the session goes on."""
        for listener in tuple(self._listeners[hook]):
            try:
                if isinstance(pending := listener(*arguments), Awaitable):
                    await pending
            except Exception as error:
                self._listeners[hook].remove(listener)
                self.warn(f"The {hook} listener of {listener.__module__} failed: {error!r}")

    def warn(self, text: str) -> None:
        self.session.emit(Notice(self.session.spills.redactor.text(text), warning=True))

    @cached_property
    def environment(self) -> dict[str, str]:
        """The environment for child processes, which holds no key."""
        redact = self.session.spills.redactor.text
        hidden = {*KEY_VARIABLES, *(m.model.key_source for m in self.settings.listed.values())}
        variables = self.settings.environment.items()
        return {k: v for k, v in variables if k not in hidden and redact(v) == v}
