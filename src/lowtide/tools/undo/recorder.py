"""Recording what a turn changes.

An edit names its file, so that file alone is kept before it runs. A command may change anything:
it waits for a snapshot of the workspace, which was begun while the model thought, and a second
snapshot at the turn's end shows what it did.
"""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from lowtide.core.changes import FileChange, Version, shown
from lowtide.core.errors import LowtideError, StorageError
from lowtide.core.events import FilesChanged
from lowtide.plugins import Host, ToolCall
from lowtide.store.files import replacing
from lowtide.store.shadow import Shadow
from lowtide.tools import guidance
from lowtide.tools.access import Access, inside, scratch
from lowtide.tools.undo import comparing
from lowtide.tools.undo.disk import Disk, NotCovered
from lowtide.tools.undo.settings import Settings
from lowtide.tools.undo.snapshot import Camera, Manifest, TooLarge

_PATIENCE = 2.0  # seconds that a command waits before the user is told why
_QUICK = 20_000  # paths that a snapshot looks at in about a tenth of a second
_TICK = 10**7  # nanoseconds; a file's clock may be this far behind ours


class _Held(msgspec.Struct):
    """A path as it was before the first edit of it."""

    version: Version | None = None
    covered: bool = True
    after_command: bool = False  # which may have changed it already


class _Turn(msgspec.Struct):
    """What is known of the turn in progress. It is saved, so that a crash does not lose it."""

    number: int
    began: int
    held: dict[bytes, _Held] = {}
    disputed: set[bytes] = set()  # someone else saved these, and an edit then built on that
    ran: bool = False  # a command has run
    has_snapshot: bool = False
    working: list[tuple[int, int]] = []  # from when to when tools ran


class Recorder:
    def __init__(self, host: Host, settings: Settings, *, last_written: int) -> None:
        """`last_written` is when an earlier process last wrote to the session's log."""
        self._host, folder = host, host.session.path.parent
        self.shadow = Shadow(folder, host.workspace)
        self.disk = Disk(host.workspace, self.shadow, settings.max_file_bytes)
        self._camera = Camera(host.workspace, self.shadow, settings, _private(host))
        self._saved_turn, self._saved_snapshot = folder / "undo-turn", folder / "undo-snapshot"
        self._turn: _Turn | None = None
        self._cut_at: int | None = last_written  # when a turn that left no record may have ended
        self._working_since: int | None = None
        self._looked_at = 0
        self._snapshot: asyncio.Task[Manifest | None] | None = None
        self._snapshots: set[asyncio.Task[Manifest | None]] = set()
        self._recovering = asyncio.Lock()
        self._too_large = inside(str(guidance.user_folder(host).resolve()), str(host.workspace))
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

    async def before_change(self, call: ToolCall, number: int) -> None:
        await self.recover()
        began = self._looked_at if self._snapshot else time.time_ns()
        turn = self._turn = self._turn or _Turn(number, began)
        known = (len(turn.held), len(turn.disputed), turn.ran)
        if not (call.effect.kind == "edit" and call.effect.changed) and not turn.ran:
            turn.has_snapshot = await self._wait_for_snapshot() is not None
            turn.ran = True
        self._working_since = self._working_since or time.time_ns()
        try:
            for given in call.effect.changed:
                self._hold(turn, call.host, given)
            if known != (len(turn.held), len(turn.disputed), turn.ran):
                with replacing(self._saved_turn) as file:
                    file.write(msgspec.msgpack.encode(turn))
        except OSError as error:
            self._say_once(f"/undo may not cover this turn: {error.strerror}.")

    def tools_ended(self) -> None:
        if self._turn and self._working_since:
            self._turn.working.append((self._working_since, time.time_ns()))
        self._working_since = None

    async def end_turn(self) -> None:
        self.tools_ended()
        turn, snapshot, self._turn, self._snapshot = self._turn, self._snapshot, None, None
        if turn:
            self._cut_at = time.time_ns()
            await self._record(turn, snapshot.result() if snapshot and turn.ran else None)

    async def recover(self) -> None:
        """Record the changes of a turn that was cut short, if there is one."""
        async with self._recovering:
            if self._cut_at is None:
                return
            try:
                turn = msgspec.msgpack.decode(self._saved_turn.read_bytes(), type=_Turn)
            except (OSError, ValueError):
                self._cut_at = None
                return
            turn.working = [(turn.began, self._cut_at)]
            before = Manifest.load(self._saved_snapshot) if turn.has_snapshot else None
            await self._record(turn, before)

    async def so_far(self) -> FilesChanged | None:
        """What the turn in progress has changed; None if finding out would hold up the work."""
        turn = self._turn or _Turn(0, 0)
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
            self._too_large = isinstance(error, TooLarge)
            cause = error.strerror if isinstance(error, OSError) else None
            self._why_none = cause or str(error).rstrip(".")
            return None

    async def _wait_for_snapshot(self) -> Manifest | None:
        snapshot = self.look_ahead()
        await asyncio.wait([snapshot], timeout=_PATIENCE)
        if not snapshot.done():
            self._host.tell(
                "Waiting for a snapshot of the workspace, so that /undo can restore it.",
                code="snapshot-awaited",
            )
        if (taken := await asyncio.shield(snapshot)) is None:
            self._say_once(f"/undo covers edits, but not what commands change: {self._why_none}.")
        return taken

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
            if (key in turn.held or turn.ran) and self._changed_between_tools(name, turn):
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
        self._cut_at = None
        with suppress(OSError):
            self._saved_turn.unlink()

    def _changes(self, turn: _Turn, before: Manifest | None) -> FilesChanged:
        try:
            after = self._camera.take(like=before) if before else None
        except TooLarge:
            after = None
        found = comparing.manifests(before, after) if before and after else comparing.Differences()
        if before and found.uncovered:
            self._spare_moved_in(found, before, turn)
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
                built_on = os.fsencode(change.name) in turn.disputed
                change.disputed = built_on or self._changed_between_tools(change.name, turn)
        return FilesChanged(
            turn=turn.number,
            files=changes,
            uncovered=sorted({shown(name) for name in found.uncovered}),
            unwatched=sorted(map(shown, found.unwatched)),
        )

    def _spare_moved_in(self, found: comparing.Differences, before: Manifest, turn: _Turn) -> None:
        """A new file that is older than the turn, and that no snapshot had, may have been moved
        from where nothing is covered. Removing it would remove the only copy."""
        known = {"", *(entry.blob for entry in before.entries.values())}  # "" is any folder
        for name, change in list(found.changes.items()):
            if not change.before and change.after and change.after.blob not in known:
                now = self.disk.stat(name)
                if now and now.st_mtime_ns < turn.began - _TICK:
                    found.uncovered.append(name)
                    del found.changes[name]

    def _changed_between_tools(self, name: str, turn: _Turn) -> bool:
        now = self.disk.stat(name)
        # A file in a folder that was renamed keeps its old time.
        if now is None or (at := now.st_ctime_ns) < turn.began:
            return False
        if self._working_since and at >= self._working_since - _TICK:
            return False
        return not any(start - _TICK <= at <= end for start, end in turn.working)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._host.warn(text)


def _private(host: Host) -> set[str]:
    """What tools may not see is not copied, in any mode. Nor are lowtide's own files."""
    access = Access(host, "workspace-write")
    hidden = [zone for zone, level in access.zones.items() if level == "hidden"]
    return {access.name(zone) for zone in hidden if inside(zone, access.workspace)}
