"""Whose work a file is. One that changed while none of the turn's tools ran is someone else's."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from lowtide.tools.undo.comparing import Differences
from lowtide.tools.undo.disk import Disk
from lowtide.tools.undo.snapshot import Manifest

TICK = 10**7  # nanoseconds; a file's clock may be this far behind ours


class Periods(Struct):
    """When a turn's tools ran."""

    began: int  # the turn
    ended: list[tuple[int, int]] = []
    running: int = 0  # calls
    since: int = 0  # when the first of those began

    @contextmanager
    def one(self) -> Iterator[None]:
        if not self.running:
            self.since = time.time_ns()
        self.running += 1
        try:
            yield
        finally:
            self.running -= 1
            if not self.running:
                adjoins = self.ended and self.since - TICK <= self.ended[-1][1]
                start = self.ended.pop()[0] if adjoins else self.since
                self.ended.append((start, time.time_ns()))

    def cut(self, moment: int) -> None:
        """The process had died by then, and its calls with it."""
        if self.running:
            self.ended.append((self.since, moment))
        self.running = 0

    def pause(self) -> int:
        """For how many nanoseconds no tool has run."""
        last = self.ended[-1][1] if self.ended else self.began
        return 0 if self.running else time.time_ns() - last

    def leave_out(self, moment: int) -> bool:
        """Whether that was in the turn, and no tool ran then."""
        if moment < self.began or (self.running and moment >= self.since - TICK):
            return False
        return not any(start - TICK <= moment <= end for start, end in self.ended)


def spare_moved_in(found: Differences, before: Manifest, disk: Disk, working: Periods) -> None:
    """A file that is older than the turn, and that no snapshot had, may have been moved from
    where nothing is covered. Removing it would remove the only copy."""
    known = {"", *(entry.blob for entry in before.entries.values())}  # "" is any folder
    for name, change in list(found.changes.items()):
        if not change.after or change.after.blob in known:
            continue
        if (now := disk.stat(name)) and now.st_mtime_ns < working.began - TICK:
            if change.before:
                change.disputed = True
            else:
                found.uncovered.append(name)
                del found.changes[name]


def saved_by_another(name: str, disk: Disk, working: Periods) -> bool:
    now = disk.stat(name)
    return now is not None and working.leave_out(now.st_ctime_ns)


def put_there_by_another(name: str, disk: Disk, working: Periods) -> bool:
    """A file that came with its folder keeps its old time, so the folder's counts."""
    while (now := disk.stat(name)) and now.st_ctime_ns < working.began - TICK:
        if not (name := name.rpartition("/")[0]):
            return False
    return saved_by_another(name, disk, working)
