"""When a turn's tools ran. A file that changed at any other time was changed by someone else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

TICK = 10**7  # nanoseconds; a file's clock may be this far behind ours


class Periods(Struct):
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
