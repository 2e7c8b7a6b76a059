"""Going back to an earlier context. The log only grows: a rewind is one more event in it."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import takewhile

from lowtide.context import pins
from lowtide.context.journal import Journal
from lowtide.context.view import View
from lowtide.core.events import Restored, Rewind


def rewind(journal: Journal, to: int, *, keep_folds: bool = False) -> Rewind:
    """Make the context what it was after event `to`, so that the prefix cached then is hit again.

    Going back to the event before a `Rewind` takes that rewind back. Pins, the permission mode,
    plugins' state and what was spent stay as they are.

    With `keep_folds`, later folds and prunes stand if they drew on nothing that is taken back. That
    suits a host that keeps replacing its last message, and costs only what is dropped.
    """
    view = journal.view
    checkpoint = view.checkpoint
    if keep_folds and (checkpoint is None or max(checkpoint.through, checkpoint.saw) <= to):
        return journal.append(Rewind(to))
    then = View.of(takewhile(lambda event: event.seq <= to, journal.events()))
    still_there = then.items == [i for i in view.items if i.seq <= to or i is checkpoint]
    restored = Restored(
        items=None if still_there else then.items,
        notes=list(then.notes.values()),
        seen=then.seen,
        rewritten=then.rewritten,
    )
    event = journal.append(Rewind(to, restored))
    pins.announce(journal, known=then.pins)
    return event


def taken_back(view: View) -> Callable[[int], bool]:
    """A test of whether an event is out of the conversation. An undone rewind does not count."""
    stretches: list[tuple[int, int]] = []
    for to, seq in reversed(view.rewinds):
        if not stretches or seq <= stretches[-1][0]:
            stretches.append((to, seq))
    stretches.reverse()

    def test(seq: int) -> bool:
        at = bisect_left(stretches, seq, key=lambda stretch: stretch[1])
        return at < len(stretches) and stretches[at][0] < seq

    return test
