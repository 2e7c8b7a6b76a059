"""What one server holds: the settings, the sessions that are looked at, and the open agents."""

import asyncio
from pathlib import Path

from msgspec import structs

from lowtide.agent.options import Options
from lowtide.config.sections import SpillLocal
from lowtide.core.errors import Busy, UsageError
from lowtide.core.events import Mode
from lowtide.core.redactor import Redactor
from lowtide.plugins.permissions import mode_on_opening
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
        self.reload()
        self.settings.find(options.model)  # a wrong id is refused now; a missing key can wait
        self.first = self.sessions.resolve(options.session) if options.session else None
        if options.resume and not self.first:
            self.first = self.sessions.latest()
            if not self.first:
                raise UsageError(f"No session to continue in {self.workspace}. Drop --continue.")
        self._named = self.first  # until its agent has opened

    def reload(self) -> None:
        """Read the settings again, for the pages. Each agent does that for itself."""
        self.settings = self.options.settings()
        self.redactor = Redactor(self.settings.secrets)
        spill = self.settings.section(SpillLocal)
        self.sessions = Sessions(self.settings.home, self.workspace, spill, self.redactor)
        for watched in self.watched.values():
            watched.redactor = self.redactor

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
        if self.options.here:
            watched.moving_to = self.workspace if session_id == self._named else None
        watched.follow()
        return watched

    def mode_given_to(self, watched: WatchedSession) -> Mode | None:
        """`--permission-mode` loosens no session but the one that the command line names."""
        given = self.options.permission_mode
        if given is None or watched.id == self._named:
            return given
        return mode_on_opening(watched.view, given)

    async def start(self, options: Options) -> Runner:
        """An agent in a new session. One that has only completed words so far is used again."""
        options = structs.replace(options, session=None, resume=False)
        async with self._opening:
            for spare in [each for each in self.runners if each.is_spare]:
                if spare.options == options:
                    return spare
                await self._close(spare)
            return await self._open(options)

    async def resume(self, wanted: str, move_to: Path | None = None) -> Runner:
        """The session's agent, opened in the session's own folder if need be."""
        async with self._opening:
            watched = self.watch(wanted)
            if runner := self.runner_of(watched.id):
                return runner
            if not (move_to or watched.folder.is_dir()):
                raise UsageError(
                    f"This session's folder, {watched.folder}, is gone. Say where it should go on.",
                    code="folder-gone",
                    folder=watched.folder,
                )
            options = structs.replace(
                self.options,
                session=watched.id,
                resume=False,
                workspace=move_to or watched.folder,
                here=bool(move_to or watched.moving_to),
                permission_mode=self.mode_given_to(watched),
            )
            return await self._open(options)

    async def settled(self) -> None:
        """Wait until no agent is being opened or closed."""
        async with self._opening:
            pass

    async def release(self, session_id: str) -> None:
        """Close a session's agent, so that another process may have it."""
        async with self._opening:
            if runner := self.runner_of(session_id):
                if runner.busy:
                    raise Busy(
                        "The agent is working in that session. Wait, or stop it first.",
                        code="agent-working",
                    )
                await self._close(runner)

    async def aclose(self) -> None:
        self.closing = True
        async with self._opening:
            await asyncio.gather(*(self._close(runner) for runner in self.runners))
        for watched in self.watched.values():
            watched.wake()

    async def _open(self, options: Options) -> Runner:
        if self.closing:
            raise Busy("lowtide is shutting down. Start it again.", code="shutting-down")
        runner = Runner(options, self.watch, self.runner_of)
        await runner.open()
        self.runners.append(runner)
        if runner.watched.id == self._named:
            self._named = None
        runner.watched.wake()
        return runner

    async def _close(self, runner: Runner) -> None:
        await runner.aclose()
        self.runners.remove(runner)
        runner.watched.wake()


def folder_named(typed: str, base: Path) -> Path:
    """A folder as the user typed it. A relative one starts at `base`."""
    try:
        folder = (base / Path(typed.strip()).expanduser()).resolve()
        if folder.is_dir():
            return folder
    except (OSError, RuntimeError, ValueError):  # too long, `~nobody`, or a NUL
        pass
    raise UsageError(
        f"There is no folder {typed}. Check the path, or make the folder first.",
        code="no-folder",
        folder=typed,
    )
