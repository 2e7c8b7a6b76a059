"""How the room in the context is shared out at a fold."""

from msgspec import Struct

from lowtide.context.budget import Budget
from lowtide.context.view import View

_LEAST_ROOM = 1_000


class Share(Struct, frozen=True):
    """A fraction of the room, and the most tokens however large the window."""

    fraction: float
    most: int = 1_000_000

    def of(self, room: int) -> int:
        return min(self.most, int(room * self.fraction))


# fmt: off
AFTER_FOLD = Share(4 / 5)           # checkpoint and tail together
TAIL       = Share(3 / 5)           # recent steps, word for word
SUMMARY    = Share(1 / 4)           # one that the user wrote; a model's has `Budget.summary`
QUOTES     = Share(1 / 5, 40_000)   # the user's own words
REQUEST    = Share(1 / 4)           # more, for those of the turn in progress
PLAN       = Share(1 / 4)           # notes that are vital
NOTES      = Share(1 / 12, 12_000)  # the others: the todo list, loaded skills

EXTRAS     = Share(1 / 6)           # the next four together, which are served in this order
DOCUMENTS  = Share(1 / 12, 10_000)  # that the user pointed to
FACTS      = Share(1 / 24, 1_200)   # files changed and read, failing commands, stored results
EXCERPTS   = Share(1 / 8, 12_000)   # recent edits, and files that had to be read again
LINES      = Share(1 / 12, 8_000)   # single lines that show the names in use
# fmt: on


def room(view: View, budget: Budget) -> int:
    """The estimated tokens that history may take before the next fold."""
    return max(_LEAST_ROOM, view.unscaled(budget.fold_at) - view.envelope.tokens)
