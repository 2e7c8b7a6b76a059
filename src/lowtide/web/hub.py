"""What one server holds: the settings, the sessions that are looked at, and the open agents."""

import asyncio
from pathlib import Path

from msgspec import structs

from lowtide.agent.options import Options
from lowtide.config.sections import SpillLocal
from lowtide.core.errors import Busy, UsageError
from lowtide.core.redactor import Redactor
from lowtide.store.sessions import Sessions
from lowtide.web.runner import Runner
from lowtide.web.watched import WatchedSession

_SESSIONS_KEPT = 8  # beside those with an agent or an open tab


class Hub:
    """It belongs to the event loop. A worker thread is handed the session that it needs."""

    def __init__(self, options: Options) -> None:
        self.options, self.workspace = options, (options.workspace or Path.cwd()).resolve()
        self.watched: dict[str, WatchedSession] = {}
        self.runners: list[Runner] = []
        self.closing = False
        self._opening = asyncio.Lock()
        self._load()
        self.settings.find(options.model)  # a wrong id is refused now; a missing key can wait
        self.first = self.sessions.resolve(options.session) if options.session else None
        if options.resume and not self.first:
            self.first = self.sessions.latest()
            if not self.first:
                raise UsageError(f"No session to continue in {self.workspace}. Drop --continue.")

    def reload(self) -> None:
        """Read the settings again. If they differ, each agent takes them up at its next prompt."""
        before = (self.settings.rows, self.settings.listed)
        self._load()
        for runner in self.runners:
            runner.stale |= before != (self.settings.rows, self.settings.listed)

    def runner_of(self, session_id: str) -> Runner | None:
        return next((each for each in self.runners if each.watched.id == session_id), None)

    def watch(self, wanted: str) -> WatchedSession:
        """Looking at a session takes no lock and needs no key."""
        session_id = self.sessions.resolve(wanted)
        watched = self.watched.pop(session_id, None) or WatchedSession(self.sessions, session_id)
        unused = [
            old.id for old in self.watched.values() if not (old.watchers or self.runner_of(old.id))
        ]
        for old in unused[:-_SESSIONS_KEPT]:
            del self.watched[old]
        self.watched[session_id] = watched
        watched.follow()
        return watched

    def workspace_of(self, watched: WatchedSession) -> Path:
        """A session goes on in its own folder, unless the command line brought it to this one."""
        if runner := self.runner_of(watched.id):
            return runner.agent.workspace
        own = Path(watched.view.header.cwd) if watched.view.header else self.workspace
        return own if watched.id != self.first and own.is_dir() else self.workspace

    async def open_runner(self, watched: WatchedSession | None) -> Runner:
        """The session's agent, opened if need be. None asks for a new session."""
        async with self._opening:
            if self.closing:
                raise Busy("lowtide is shutting down. Start it again.")
            if watched is None:
                unused = (d for d in self.runners if not (d.busy or d.stale) and _is_blank(d))
                return next(unused, None) or await self._open(None, self.workspace, self.options)
            watched = self.watch(watched.id)
            old, options, workspace = (
                self.runner_of(watched.id),
                self.options,
                self.workspace_of(watched),
            )
            if old and (old.busy or not old.stale):
                return old
            if old:
                mode, model = old.agent.permissions.mode, old.agent.host.model.id
                options = structs.replace(options, permission_mode=mode, model=model)
                await self._close(old)
            if watched.path.exists():
                return await self._open(watched.id, workspace, options)
            runner = await self._open(None, workspace, options)  # it was empty, and so is gone
            watched.send_to(runner.watched.id)
            return runner

    async def settled(self) -> None:
        """Wait until no agent is being opened or closed."""
        async with self._opening:
            pass

    async def release(self, session_id: str) -> None:
        """Close a session's agent, so that another process may have it."""
        async with self._opening:
            if runner := self.runner_of(session_id):
                if runner.busy:
                    raise Busy("The agent is working in that session. Wait, or stop it first.")
                await self._close(runner)

    async def aclose(self) -> None:
        self.closing = True
        async with self._opening:
            await asyncio.gather(*(self._close(runner) for runner in self.runners))
        for watched in self.watched.values():
            watched.wake()

    async def _open(self, session_id: str | None, workspace: Path, options: Options) -> Runner:
        runner = Runner(self.watch)
        await runner.open(
            structs.replace(options, session=session_id, resume=False, workspace=workspace)
        )
        self.runners.append(runner)
        return runner

    async def _close(self, runner: Runner) -> None:
        await runner.aclose()
        self.runners.remove(runner)
        runner.watched.wake()

    def _load(self) -> None:
        options = self.options
        self.settings = options.settings()
        self.redactor = Redactor(self.settings.secrets)
        spill = self.settings.section(SpillLocal)
        self.sessions = Sessions(self.settings.home, self.workspace, spill, self.redactor)


def _is_blank(runner: Runner) -> bool:
    return not (runner.agent.session.view.items or runner.watched.asides)
