"""What an engine's host can add to a fold."""

from collections.abc import Callable, Sequence

from lowtide.context.compaction.commit import Disk
from lowtide.context.extension import Fold, Policy
from lowtide.core.events import Checkpoint


class FoldHooks:
    policies: Sequence[Policy] = ()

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
