"""A session's log as entries of a conversation, read from any point and in either direction."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from lowtide.core.events import Call, Logged, Reply, Result, User
from lowtide.store import log
from lowtide.web.asides import Aside, Unlogged

_PAGE = 120  # events
_BLOCK = 1 << 18


class Entry(Struct):
    event: Logged | Unlogged
    step: Reply | None = None  # the latest reply

    @property
    def call(self) -> Call | None:
        """The call that a result answers."""
        wanted = self.event.call if isinstance(self.event, Result) else None
        return next((c for c in self.step.calls if c.id == wanted), None) if self.step else None


def end_of(path: Path) -> int:
    """The offset after the last whole line."""
    return next((at + len(line) for at, line in _backwards(path, path.stat().st_size)), 0)


def page_before(path: Path, end: int, asides: Sequence[Aside]) -> tuple[int, list[Entry]]:
    """The entries that lead up to offset `end`, and the offset at which they start."""
    start, events = 0, []
    for at, event in _events_before(path, end):
        events.append((at, event))
        if len(events) >= _PAGE and isinstance(event, Reply | User):  # never inside a step
            start = at
            break
    return start, _entries(
        events[::-1], [aside for aside in asides if start < aside.at <= end], None
    )


def page_after(path: Path, start: int, asides: Sequence[Aside]) -> tuple[int, list[Entry]]:
    """The next entries from offset `start` on, and the offset at which they end."""
    end, events, step = start, [], None
    for at, line in islice(log.lines(path, start), _PAGE):
        end = at + len(line)
        if not line.isspace():
            events.append((at, log.parse(path, at, line)))
    if any(isinstance(event, Result) for _, event in events):
        earlier = (event for _, event in _events_before(path, start))
        step = next((event for event in earlier if isinstance(event, Reply)), None)
    return end, _entries(events, [aside for aside in asides if aside.at <= end], step)


def _entries(
    events: list[tuple[int, Logged]], asides: list[Aside], step: Reply | None
) -> list[Entry]:
    placed = [(aside.at, Entry(aside.event)) for aside in asides]
    for at, event in events:
        step = event if isinstance(event, Reply) else step
        placed.append((at, Entry(event, step)))
    return [entry for _, entry in sorted(placed, key=lambda pair: pair[0])]


def _events_before(path: Path, end: int) -> Iterator[tuple[int, Logged]]:
    lines = ((at, line) for at, line in _backwards(path, end) if not line.isspace())
    return ((at, log.parse(path, at, line)) for at, line in lines)


def _backwards(path: Path, end: int) -> Iterator[tuple[int, bytes]]:
    """Each whole line before `end` with its offset, the last one first."""
    size = _BLOCK
    with path.open("rb") as file:
        while end > 0:
            start = file.seek(max(0, end - size))
            block = file.read(end - start)
            stop = block.rfind(b"\n") + 1
            while stop and ((begin := block.rfind(b"\n", 0, stop - 1) + 1) or not start):
                yield start + begin, block[begin:stop]
                stop = begin
            if start + stop == end:  # one line fills the block
                size *= 2
            end = start + stop
