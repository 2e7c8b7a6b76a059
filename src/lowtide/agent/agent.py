"""The agent: one session at a time, one piece of work at a time. Every interface drives this."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Self

from lowtide.agent import commands
from lowtide.agent.options import Options, Outcome
from lowtide.agent.routing import Router
from lowtide.agent.turn import Turn
from lowtide.config.model import Model
from lowtide.config.sections import SpillLocal
from lowtide.context.engine import Engine
from lowtide.core.errors import Busy, LowtideError, UsageError
from lowtide.core.events import Dequeued, Queued, Reply, TurnEnd
from lowtide.core.live import Emit, Live, Switched
from lowtide.core.prompts import prompt
from lowtide.core.redactor import Redactor
from lowtide.core.text import clean
from lowtide.models import PROVIDERS
from lowtide.plugins import Command, Host
from lowtide.plugins.permissions import Permissions
from lowtide.store.session import Session
from lowtide.store.sessions import Sessions
from lowtide.store.sweep import Sweeper


class Agent:
    """Made by `open`. `host`, `session` and `engine` are replaced when the session or model is."""

    host: Host
    engine: Engine

    def __init__(self, options: Options) -> None:
        self.options, parent = options, options.parent
        if parent:
            self.settings, self.workspace = parent.settings, parent.workspace
            self.permissions = parent.permissions
        else:
            self.settings = options.settings()
            self.workspace = (options.workspace or Path.cwd()).resolve()
            self.permissions = Permissions(options.permission_mode, options.ask)
        self._spill = self.settings.section(SpillLocal) or SpillLocal()
        redactor = Redactor(self.settings.secrets)
        self.sessions = Sessions(self.settings.home, self.workspace, self._spill, redactor)
        self._listeners: list[Emit] = []
        self._lock = asyncio.Lock()  # first come, first served
        self._submitted = 0
        self._work: asyncio.Future[Outcome] | None = None
        self._closed = False

    @classmethod
    async def open(cls, options: Options | None = None, listener: Emit | None = None) -> Self:
        """`listener` also gets the warnings of start-up, which come before `subscribe` can."""
        agent = cls(options := options or Options())
        if listener:
            agent.subscribe(listener)
        wanted = options.session
        if wanted is None and options.resume and (wanted := agent.sessions.latest()) is None:
            raise UsageError(f"No session to continue in {agent.workspace}. Leave out --continue.")
        inherited = options.parent.model.id if options.parent else None
        await agent._enter(wanted, options.model or inherited)
        for warning in () if options.parent else agent.settings.warnings:
            agent.host.warn(warning)
        return agent

    @property
    def session(self) -> Session:
        return self.host.session

    @property
    def busy(self) -> bool:
        return self._submitted > 0

    def require_idle(self, what: str) -> None:
        if self.busy:
            raise Busy(f"{what} needs an idle agent. Wait, or interrupt it first.")

    def subscribe(self, listener: Emit) -> Callable[[], None]:
        """Call `listener` with every event from now on. Returns the way to stop that."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    async def submit(self, text: str) -> Outcome:
        """Run a prompt, after any that came before it, or a slash command.

        A turn that fails is an outcome. A command that is refused raises `LowtideError`.
        """
        text = clean(text)
        if self._closed or not text.strip():
            raise UsageError("The agent is closed." if self._closed else "The prompt is empty.")
        if found := commands.find(self.host.commands, text):
            return await self._command(*found)
        if self.busy or self.session.view.queue:
            session = self.session
            outcome = await self.drain(queued := session.append(Queued(text)).seq)
            left_behind = session is not self.session and queued in session.view.queue
            return await self.submit(text) if left_behind else outcome
        async with self._in_order():
            return await self._interruptible(self._turn(text, None))

    async def drain(self, through: int | None = None) -> Outcome:
        """Run the queued prompts, such as those that a crash left, up to the one numbered so."""
        outcome, session = Outcome("", "interrupted"), self.session
        async with self._in_order():
            for seq, text in tuple(session.view.queue.items()):
                waiting = seq in session.view.queue and session is self.session
                if waiting and (through is None or seq <= through) and not self._closed:
                    outcome = await self._interruptible(self._turn(text, seq))
        return outcome

    def withdraw(self) -> list[str]:
        """Take back the prompts that are still queued, and return them."""
        queue = dict(self.session.view.queue)
        if queue:
            self.session.append(Dequeued(list(queue)))
        return list(queue.values())

    async def interrupt(self) -> None:
        """Stop the turn or compaction in progress. Queued prompts then run."""
        if work := self._work:
            await asyncio.sleep(0)  # a turn that has yet to start must first log its prompt
            work.cancel()
            await asyncio.wait([work])

    async def use_model(self, model_id: str) -> None:
        model = self.settings.model(model_id)
        self.engine = await self._router.engine(model)
        self.host.model = model

    async def switch(self, session_id: str | None) -> None:
        """Leave this session for another, or for a new one. On failure, nothing changes."""
        old = (self.host, self._router, self._sweeper)
        await self._enter(session_id, None if session_id else self.host.model.id)
        await self._leave(*old)
        if session_id:
            self.sessions.touch(self.session.id)
        self._emit(Switched(self.session.id))

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            await self.interrupt()
            await self._leave(self.host, self._router, self._sweeper)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _command(self, command: Command, argument: str) -> Outcome:
        async def run() -> Outcome:
            try:
                return Outcome(await command.run(argument))
            except LowtideError:
                raise
            except Exception as error:  # a plugin's command may raise anything
                raise LowtideError(f"/{command.name} failed: {error!r}") from error

        if not command.idle:
            return await run()
        self.require_idle(f"/{command.name}")
        async with self._in_order():
            return await self._interruptible(run())

    @asynccontextmanager
    async def _in_order(self) -> AsyncIterator[None]:
        self._submitted += 1
        try:
            async with self._lock:
                yield
        finally:
            self._submitted -= 1

    async def _interruptible(self, work: Awaitable[Outcome]) -> Outcome:
        self._work = asyncio.ensure_future(work)
        try:
            return await self._work
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise
            return Outcome("Interrupted.", "interrupted")
        finally:
            self._work = None

    async def _turn(self, text: str, queued: int | None) -> Outcome:
        if not self.options.parent:
            self.sessions.touch(self.session.id)
        provider = self._router.provider(self.host.model)
        return await Turn(self.host, self.engine, provider, self.options).run(text, queued)

    def _emit(self, event: Live) -> None:
        if isinstance(event, Reply) and not self.options.parent:
            self._sweeper.start_if_due()
        for listener in tuple(self._listeners):
            listener(event)

    async def _enter(self, session_id: str | None, model_id: str | None) -> None:
        parent = self.options.parent
        if session_id is None:
            model = self.settings.model(model_id)  # before there is a session to clean up
            session = self.sessions.create(
                parent.session.id if parent else None, subagent=bool(parent)
            )
        else:
            session = self.sessions.open(session_id)
        try:
            if session_id is not None:
                model = self._model_of(session, model_id)
            host = Host(self.settings, session, self.workspace, self.permissions, model)
        except BaseException:
            session.close()
            raise
        session.listeners.append(self._emit)
        router = Router(host)
        sweeper = Sweeper(
            self.sessions.folder, session.spills.folder, self._spill.cleanup_period_days
        )
        try:
            self._set_up(host)
            engine = await router.engine(model)
            await host.fire("start")
            self._begin(host, engine)
        except BaseException:
            await self._leave(host, router, sweeper)
            raise
        self.host, self.engine, self._router, self._sweeper = host, engine, router, sweeper

    def _model_of(self, session: Session, model_id: str | None) -> Model:
        if model_id is None and session.view.route:
            with suppress(UsageError):  # it may have left the settings since
                if not self.settings.listed or session.view.route.model in self.settings.listed:
                    return self.settings.model(session.view.route.model)
        return self.settings.model(model_id)

    def _set_up(self, host: Host) -> None:
        parent = self.options.parent
        host.providers.update(parent.providers if parent else PROVIDERS)
        commands.register(self, host)
        for row in self.settings.rows.values():
            if row.enabled and row.type.setup:
                try:
                    row.type.setup(host, row.settings)
                except Exception as error:  # a plugin may raise anything
                    host.warn(f"The plugin `{row.id}` failed to start: {error!r}")
        for setup in self.options.plugins:
            setup(host)
        if not parent:
            read_only = [name for name, tool in host.tools.items() if tool.read_only]
            self.settings.check_names(read_only, list(host.providers))
        if self.options.max_cost is not None and host.model.config.prices is None:
            raise UsageError(
                f"--max-cost needs prices. Set `prices` for the model {host.model.id}."
            )

    def _begin(self, host: Host, engine: Engine) -> None:
        """Give a new session its envelope, or mend what the end of an old one left open."""
        view = engine.view
        if not view.envelope.system:
            today = time.strftime("%Y-%m-%d")
            system = prompt("system", workspace=self.workspace, platform=sys.platform, date=today)
            tools = [tool.spec() for tool in host.tools.values()]
            engine.begin("\n\n".join([system, *host.instructions]), tools)
        elif new := host.tools.keys() - {tool.name for tool in view.envelope.tools}:
            host.warn(
                f"A session keeps its tools. Start a new one to use {', '.join(sorted(new))}."
            )
        engine.close_open_calls()
        if view.in_turn:
            host.session.append(TurnEnd("interrupted"))
        if view.header and (view.header.cwd != str(self.workspace) or "workspace" in view.notes):
            host.session.note(f"The workspace is now {self.workspace}.", "workspace")

    async def _leave(self, host: Host, router: Router, sweeper: Sweeper) -> None:
        await host.fire("close")
        await router.aclose()
        view = host.session.view
        host.session.close()
        if not (view.items or view.queue):  # nothing was said, so there is nothing to keep
            with suppress(LowtideError):
                self.sessions.delete(host.session.id)
        sweeper.finish()
