"""Making a stored session ready for work: its plugins, its engine and its envelope."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from lowtide.agent.keep_warm import keep_cache_warm
from lowtide.agent.options import Options
from lowtide.agent.routing import Router
from lowtide.agent.turn import Turn
from lowtide.context.view import View
from lowtide.core.errors import LowtideError
from lowtide.core.events import Summarising, TurnEnd
from lowtide.core.outcome import Outcome
from lowtide.core.prompts import prompt
from lowtide.models import PROVIDERS
from lowtide.plugins import Host, Prompt, Task
from lowtide.plugins.permissions import Permissions
from lowtide.store.session import Session
from lowtide.store.sessions import Sessions

Setup = Callable[[Host], None]
_WORKSPACE = "workspace"


class OpenSession:
    """A host, with its connections to models. The agent has one, and so has each subagent."""

    def __init__(self, host: Host, sessions: Sessions, options: Options) -> None:
        self.host, self.router = host, Router(host, needs_prices=options.max_cost is not None)
        self._sessions, self._options = sessions, options
        host.delegate = self._delegate

    async def start(self, first: Sequence[Setup] = ()) -> None:
        """Set up `first`, then the plugins. If this fails, `stop` is called."""
        host = self.host
        try:
            self._set_up(first)
            await self.router.route(host.model)
            await host.fire("start")
            self._begin()
            keep_cache_warm(host, self.router)
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        """End all that `start` began. The session itself stays open."""
        await self.host.fire("close")
        await self.router.aclose()

    def turn(self) -> Turn:
        return Turn(self.host, self.router, self._options)

    def _set_up(self, first: Sequence[Setup]) -> None:
        host = self.host
        host.providers.update(host.parent.providers if host.parent else PROVIDERS)
        for setup in first:
            setup(host)
        for failure in set_up_rows(host):
            host.warn(failure)
        for setup in self._options.plugins:
            setup(host)
        if not host.parent:
            check_names(host)

    def _begin(self) -> None:
        """Give a new session its envelope, or mend what the end of an old one left open."""
        host, view = self.host, self.host.session.view
        if not view.envelope.system:
            today = time.strftime("%Y-%m-%d")
            system = prompt("system", workspace=host.workspace, platform=sys.platform, date=today)
            tools = [tool.spec() for tool in host.tools.values()]
            host.engine.begin("\n\n".join([system, *host.instructions]), tools)
        elif new := host.tools.keys() - {tool.name for tool in view.envelope.tools}:
            host.warn(
                f"A session keeps its tools. Start a new one to use {', '.join(sorted(new))}.",
                code="tools-kept",
                tools=", ".join(sorted(new)),
            )
        host.engine.close_open_calls()
        if view.in_turn:
            host.session.append(TurnEnd("interrupted", cause="crashed"))
        if view.summarising:  # this process holds the lock, so nobody is writing it
            host.session.append(Summarising())
        host.permissions.record()
        if host.workspace != folder_of(view):
            host.save(_WORKSPACE, str(host.workspace))
        if _WORKSPACE in view.state:  # at each step, since an undo may take the note back
            moved = f"The workspace is now {host.workspace}."
            host.on("before_step", lambda: host.session.note(moved, "workspace"))

    async def _delegate(self, task: Task) -> Outcome:
        parent = self.host
        model = parent.settings.model(task.model) if task.model else parent.model
        session = self._sessions.create(parent.session.id, subagent=True)
        try:
            permissions = Permissions(
                session, parent.permissions.mode, parent.permissions.ask, parent.permissions
            )
            if task.read_only:
                permissions.read_only_for.add("subagent")
            host = Host(
                settings=parent.settings,
                session=session,
                workspace=parent.workspace,
                permissions=permissions,
                model=model,
                parent=parent,
            )
            limits = Options(max_steps=task.max_steps, max_cost=task.max_cost)
            child = OpenSession(host, self._sessions, limits)
            await child.start()
            try:
                task.prepare(host)
                outcome = await child.turn().run(Prompt(task.prompt))
                if session.spills.folder.name in outcome.text:  # its report points to its output
                    parent.session.spills.inherit(session.spills)
                return outcome
            finally:
                await child.stop()
        finally:
            close(session, self._sessions)


def set_up_rows(host: Host) -> list[str]:
    """Set up the plugins that the settings name. Returns what to say of each that failed."""
    failures = []
    for row in host.settings.rows.values():
        if row.enabled and row.type.setup:
            try:
                row.type.setup(host, row.settings)
            except Exception as error:  # a plugin may raise anything
                failures.append(f"The plugin `{row.id}` failed to start: {error!r}")
    return failures


def check_names(host: Host) -> None:
    """Refuse settings that name a tool, a provider or a summarizer that no plugin has brought."""
    read_only = [name for name, tool in host.tools.items() if tool.read_only]
    host.settings.check_names(read_only, list(host.providers), list(host.summarizers))


def folder_of(view: View) -> Path:
    """Where the session last worked."""
    return Path(view.state.get(_WORKSPACE) or (view.header.cwd if view.header else ""))


def close(session: Session, sessions: Sessions) -> None:
    session.close()
    view = session.view
    if not (view.items or view.queue or view.totals.steps):  # nothing was ever said
        with suppress(LowtideError):
            sessions.delete(session.id)
