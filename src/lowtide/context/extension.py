"""The two ways to extend the engine: decide when history changes, or write its summary."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from lowtide.context.budget import Budget
from lowtide.context.view import View
from lowtide.core.events import FoldReason, Item


class Fold(Struct, frozen=True):
    """A request to fold all but the newest `keep` tokens of history into a checkpoint."""

    keep: int
    why: str
    reason: FoldReason = "planned"
    focus: str = ""

    @property
    def asked_for(self) -> bool:
        return self.reason in ("manual", "handoff")


class Replace(Struct, frozen=True):
    """A request to replace the text of tool results, by their `seq`. Originals stay recallable."""

    texts: dict[int, str]


# Asked before each request that is under the trigger. It proposes; the engine acts.
Policy = Callable[[View, Budget], Fold | Replace | None]
# Gets the items to fold and the user's focus, if any. The ledger is added whatever it returns.
Summarizer = Callable[[Sequence[Item], str], Awaitable[str]]
