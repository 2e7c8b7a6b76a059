"""What one server holds: the settings, and a room for each session in use."""

import asyncio
from pathlib import Path

from msgspec import structs

from lowtide.agent.options import Options
from lowtide.config.sections import SpillLocal
from lowtide.core.errors import Busy, UsageError
from lowtide.core.text import Redactor
from lowtide.store.sessions import Sessions
from lowtide.web.room import Driver, Room

_ROOMS_KEPT = 8  # beside those with an agent or an open tab


class Hub:
    """Rooms and drivers belong to the event loop. A worker thread is handed the one it needs."""

    def __init__(self, options: Options) -> None:
        self.options, self.workspace = options, (options.workspace or Path.cwd()).resolve()
        self.rooms: dict[str, Room] = {}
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
        for driver in self.drivers():
            driver.stale |= before != (self.settings.rows, self.settings.listed)

    def drivers(self) -> list[Driver]:
        return [room.driver for room in tuple(self.rooms.values()) if room.driver]

    def room(self, wanted: str) -> Room:
        """Looking at a session takes no lock and needs no key."""
        session_id = self.sessions.resolve(wanted)
        room = self.rooms.pop(session_id, None) or Room(self.sessions, session_id)
        unused = [old.id for old in self.rooms.values() if not (old.driver or old.watchers)]
        for old in unused[:-_ROOMS_KEPT]:
            del self.rooms[old]
        self.rooms[session_id] = room
        room.follow()
        return room

    def workspace_of(self, room: Room) -> Path:
        """A session goes on in its own folder, unless the command line brought it to this one."""
        if room.driver:
            return room.driver.agent.workspace
        own = Path(room.view.header.cwd) if room.view.header else self.workspace
        return own if room.id != self.first and own.is_dir() else self.workspace

    async def driver(self, room: Room | None) -> Driver:
        """The room's agent, opened if need be. No room asks for a new session."""
        async with self._opening:
            if self.closing:
                raise Busy("lowtide is shutting down. Start it again.")
            if room is None:
                unused = (d for d in self.drivers() if not (d.busy or d.stale) and _is_blank(d))
                return next(unused, None) or await self._open(None, self.workspace, self.options)
            room = self.room(room.id)
            old, options, workspace = room.driver, self.options, self.workspace_of(room)
            if old and (old.busy or not old.stale):
                return old
            if old:
                mode, model = old.agent.permissions.mode, old.agent.host.model.id
                options = structs.replace(options, permission_mode=mode, model=model)
                await old.aclose()
            if room.path.exists():
                return await self._open(room.id, workspace, options)
            driver = await self._open(None, workspace, options)  # it was empty, and so is gone
            room.send_to(driver.room.id)
            return driver

    async def settled(self) -> None:
        """Wait until no agent is being opened or closed."""
        async with self._opening:
            pass

    async def release(self, session_id: str) -> None:
        """Close a session's agent, so that another process may have it."""
        async with self._opening:
            if (room := self.rooms.get(session_id)) and room.driver:
                if room.driver.busy:
                    raise Busy("The agent is working in that session. Wait, or stop it first.")
                await room.driver.aclose()

    async def aclose(self) -> None:
        self.closing = True
        async with self._opening:
            await asyncio.gather(*(driver.aclose() for driver in self.drivers()))
        for room in self.rooms.values():
            room.wake()

    async def _open(self, session_id: str | None, workspace: Path, options: Options) -> Driver:
        driver = Driver(self.room)
        await driver.open(
            structs.replace(options, session=session_id, resume=False, workspace=workspace)
        )
        return driver

    def _load(self) -> None:
        options = self.options
        self.settings = options.settings()
        self.redactor = Redactor(self.settings.secrets)
        spill = self.settings.section(SpillLocal)
        self.sessions = Sessions(self.settings.home, self.workspace, spill, self.redactor)


def _is_blank(driver: Driver) -> bool:
    return not (driver.agent.session.view.items or driver.room.asides)
