"""Recording what a turn changes.

An edit names its file, so that file alone is kept before it runs. A command may change anything:
it waits for a snapshot of the workspace, which was begun while the model thought, and a second
snapshot at the turn's end shows what it did.
"""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec

from lowtide.core.changes import FileChange, Version, shown
from lowtide.core.errors import LowtideError, StorageError
from lowtide.core.events import FilesChanged
from lowtide.plugins import Host, ToolCall
from lowtide.store.files import open_private
from lowtide.store.shadow import Shadow
from lowtide.store.workspace import inside
from lowtide.tools import guidance
from lowtide.tools.access import Access, scratch
from lowtide.tools.undo import authorship, comparing
from lowtide.tools.undo.authorship import TICK, Periods
from lowtide.tools.undo.disk import Disk, NotCovered
from lowtide.tools.undo.settings import Settings
from lowtide.tools.undo.snapshot import Camera, Manifest, WorkspaceTooLarge

_PATIENCE = 2.0  # seconds that a command waits before the user is told why
_QUICK = 20_000  # paths that a snapshot looks at in about a tenth of a second
_PAUSE_A_PATH = 250_000  # nanoseconds; a look at the workspace adds a fiftieth to such a pause
_PULSE = 0.1  # seconds between the signs of life that tell, after a crash, when it happened
_MOVES = re.compile(r"\b(?:mv|move|rename)\b|--remove-source")


class _Held(msgspec.Struct):
    """A path as it was before the first edit of it."""

    version: Version | None = None
    covered: bool = True
    after_command: bool = False  # which may have changed it already


class _Turn(msgspec.Struct):
    """What is known of the turn in progress. It is saved, so that a crash does not lose it."""

    number: int
    workspace: bytes
    working: Periods
    held: dict[bytes, _Held] = {}
    disputed: set[bytes] = set()  # someone else saved these, and a tool may have built on that
    ran: bool = False  # a command has run
    has_snapshot: bool = False
    moved: bool = False  # a command spoke of moving files


class Recorder:
    def __init__(self, host: Host, settings: Settings) -> None:
        self._host, folder = host, host.session.path.parent
        self.shadow = Shadow(folder, host.workspace)
        self.disk = Disk(host.workspace, self.shadow, settings.max_file_bytes)
        home = guidance.user_folder(host).resolve()
        self._camera = Camera(
            host.workspace, self.shadow, settings, private=_private(host), user_home=home
        )
        self._saved_turn, self._saved_snapshot = folder / "undo-turn", folder / "undo-snapshot"
        self._turn: _Turn | None = None
        self._unrecorded = True  # a saved turn may have been cut short
        self._looked_at = 0
        self._snapshot: asyncio.Task[Manifest | None] | None = None
        self._snapshots: set[asyncio.Task[Manifest | None]] = set()
        self._recovering = asyncio.Lock()
        self._too_large = inside(str(home), str(host.workspace))
        self._why_none = "the workspace holds your whole home folder"  # why there is no snapshot
        self._said: set[str] = set()

    def look_ahead(self) -> "asyncio.Task[Manifest | None]":
        """Begin this turn's snapshot, if it has not been begun."""
        if self._snapshot is None:
            self._looked_at = time.time_ns()
            self._snapshot = asyncio.create_task(self._take_first())
            self._snapshots.add(self._snapshot)
            self._snapshot.add_done_callback(self._snapshots.discard)
        return self._snapshot

    @asynccontextmanager
    async def around(self, call: ToolCall, number: int) -> AsyncIterator[None]:
        """What changes within this is the agent's doing."""
        await self.recover()
        turn = self._turn = self._turn or self._new_turn(number)
        if not (call.effect.kind == "edit" and call.effect.changed):
            before = await self._wait_for_snapshot()
            turn.ran, turn.has_snapshot = True, before is not None
            turn.moved = turn.moved or bool(_MOVES.search(call.effect.command))
            if before:
                await self._notice_saves(turn, before)
        try:
            for given in call.effect.changed:
                self._hold(turn, call.host, given)
        except OSError as error:
            self._warn_of(error)
        pulse = asyncio.create_task(self._pulse())
        try:
            with turn.working.one():
                self._save(turn)
                yield
        finally:
            pulse.cancel()
            self._save(turn)

    async def end_turn(self) -> None:
        turn, snapshot, self._turn, self._snapshot = self._turn, self._snapshot, None, None
        if turn:
            self._unrecorded = True
            await self._record(turn, snapshot.result() if snapshot and turn.ran else None)

    async def recover(self) -> None:
        """Record the changes of a turn that was cut short, if there is one."""
        async with self._recovering:
            if not self._unrecorded:
                return
            try:
                turn = msgspec.msgpack.decode(self._saved_turn.read_bytes(), type=_Turn)
                turn.working.cut(self._saved_turn.stat().st_mtime_ns + TICK + int(_PULSE * 1e9))
            except (OSError, ValueError):
                turn = None
            if turn is None or turn.workspace != bytes(self._host.workspace):
                self._unrecorded = False
                return
            before = Manifest.load(self._saved_snapshot) if turn.has_snapshot else None
            await self._record(turn, before)

    async def so_far(self) -> FilesChanged | None:
        """What the turn in progress has changed; None if finding out would hold up the work."""
        turn = self._turn or self._new_turn(0)
        before = self._snapshot.result() if self._snapshot and turn.ran else None
        if before and len(before.entries) > _QUICK:
            return None
        try:
            return await asyncio.to_thread(self._changes, turn, before)
        except (StorageError, OSError):
            return None

    async def aclose(self) -> None:
        self._camera.stopped = True
        await asyncio.gather(*self._snapshots, return_exceptions=True)
        if not self._saved_turn.exists():
            self._saved_snapshot.unlink(missing_ok=True)

    async def _take_first(self) -> Manifest | None:
        await self.recover()
        if self._too_large:
            return None
        try:
            return await asyncio.to_thread(self._camera.take, save_as=self._saved_snapshot)
        except (StorageError, OSError) as error:
            self._too_large = isinstance(error, WorkspaceTooLarge)
            cause = error.strerror if isinstance(error, OSError) else None
            self._why_none = cause or str(error).rstrip(".")
            return None

    async def _wait_for_snapshot(self) -> Manifest | None:
        snapshot = self.look_ahead()
        if not snapshot.done():
            await asyncio.wait([snapshot], timeout=_PATIENCE)
        if not snapshot.done():
            self._host.tell(
                "Waiting for a snapshot of the workspace, so that /undo can restore it.",
                code="snapshot-awaited",
            )
        if (taken := await asyncio.shield(snapshot)) is None:
            self._say_once(f"/undo covers edits, but not what commands change: {self._why_none}.")
        return taken

    async def _notice_saves(self, turn: _Turn, before: Manifest) -> None:
        """Note what was saved while no tool ran, before a command can write over its time."""
        size = len(before.entries)
        if size > _QUICK or turn.working.pause() < max(TICK, size * _PAUSE_A_PATH):
            return
        with suppress(StorageError, OSError):
            for name, found in (await asyncio.to_thread(self._camera.written, before)).items():
                if turn.working.leave_out(found.st_ctime_ns):
                    turn.disputed.add(os.fsencode(name))

    def _new_turn(self, number: int) -> _Turn:
        began = self._looked_at if self._snapshot else time.time_ns()
        return _Turn(number, bytes(self._host.workspace), Periods(began))

    def _save(self, turn: _Turn) -> None:
        """In place, since a rename would wait for the disk. Within a turn it only grows."""
        try:
            with os.fdopen(open_private(self._saved_turn, os.O_WRONLY | os.O_CREAT), "wb") as file:
                file.write(msgspec.msgpack.encode(turn))
                file.truncate()
        except OSError as error:
            self._warn_of(error)

    async def _pulse(self) -> None:
        with suppress(OSError):
            while True:
                await asyncio.sleep(_PULSE)
                os.utime(self._saved_turn)

    def _hold(self, turn: _Turn, host: Host, given: str) -> None:
        """Keep the file that an edit names, and note the folders that it will make."""
        access = Access(host)
        try:
            path = Path(access.resolve(given))
        except LowtideError:  # the gate will refuse it
            return
        if path.is_relative_to(scratch(host).root) or access.hides(str(path)):
            return
        missing = [folder for folder in path.parents if not os.path.lexists(folder)]
        for name in (access.name(str(each)) for each in (path, *missing)):
            key = os.fsencode(name)
            built_on = key in turn.held or turn.ran
            if built_on and authorship.saved_by_another(name, self.disk, turn.working):
                turn.disputed.add(key)
            if key not in turn.held:
                try:
                    turn.held[key] = _Held(self.disk.keep(name), after_command=turn.ran)
                except NotCovered:
                    turn.held[key] = _Held(covered=False)

    async def _record(self, turn: _Turn, before: Manifest | None) -> None:
        try:
            event = await asyncio.to_thread(self._changes, turn, before)
            await asyncio.to_thread(comparing.count_lines, event.files, self.shadow)
            if event.files or event.uncovered or event.unwatched:
                self._host.session.append(event)
        except (StorageError, OSError) as error:
            self._host.warn(
                f"/undo cannot restore the files of this turn: {error}",
                code="no-snapshot",
                error=error,
            )
        self._unrecorded = False
        with suppress(OSError):
            self._saved_turn.unlink()

    def _changes(self, turn: _Turn, before: Manifest | None) -> FilesChanged:
        try:
            after = self._camera.take(like=before) if before else None
        except WorkspaceTooLarge:
            after = None
        found = comparing.manifests(before, after) if before and after else comparing.Differences()
        if before and (found.uncovered or turn.moved):
            authorship.spare_moved_in(found, before, self.disk, turn.working)
        if turn.ran and not after:
            found.unwatched.append(".")
        for key, held in list(turn.held.items()):
            name = os.fsdecode(key)
            watched = before and after and not (before.left_out(name) or after.left_out(name))
            if held.after_command and watched and not name.startswith("/"):
                continue
            found.changes.pop(name, None)
            if name in found.uncovered:
                found.uncovered.remove(name)
            try:
                if not held.covered:
                    raise NotCovered
                if (now := self.disk.keep(name)) != held.version:
                    found.changes[name] = FileChange.of(name, held.version, now)
            except NotCovered:
                found.uncovered.append(name)
        changes = [found.changes[name] for name in sorted(found.changes)]
        for change in changes:
            if change.after and not change.after.is_folder:
                change.disputed = (
                    change.disputed
                    or os.fsencode(change.name) in turn.disputed
                    or authorship.put_there_by_another(change.name, self.disk, turn.working)
                )
        return FilesChanged(
            turn=turn.number,
            files=changes,
            uncovered=sorted({shown(name) for name in found.uncovered}),
            unwatched=sorted(map(shown, found.unwatched)),
        )

    def _warn_of(self, error: OSError) -> None:
        self._say_once(f"/undo may not cover this turn: {error.strerror}.")

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._host.warn(text)


def _private(host: Host) -> set[str]:
    """What tools may not see is not copied, in any mode. Nor are lowtide's own files."""
    access = Access(host, "workspace-write")
    hidden = [zone for zone, level in access.zones.items() if level == "hidden"]
    return {access.name(zone) for zone in hidden if inside(zone, access.workspace)}
