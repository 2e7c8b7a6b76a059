"""What an engine's host can add to a fold."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from lowtide.context.extension import Fold, Policy
from lowtide.core.events import Checkpoint


class Disk(Struct, frozen=True):
    """The workspace at the time of a commit."""

    read: Callable[[str], str | None]  # a file's text, with \n for every line end
    changed: list[str] | None  # what differs from the session's start, if that is known


class FoldHooks:
    policies: Sequence[Policy] = ()

    def postpones(self, fold: Fold) -> bool:
        """Whether an automatic fold is not to start yet. One that a request needs is not asked."""
        return False

    async def before_fold(self, fold: Fold) -> None:
        """A summary is about to be asked for."""

    def summary_ended(self, collect: Callable[[], None]) -> None:
        """The background summary is over. `collect` logs it, so that no crash can lose it."""
        collect()

    async def disk(self) -> Disk | None:
        """The workspace that the model's tools work in, if it can be seen from here."""
        return None

    async def after_fold(self, checkpoint: Checkpoint) -> None:
        """The checkpoint is in the log."""
