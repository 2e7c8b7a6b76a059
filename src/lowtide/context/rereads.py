"""The one meaning of "re-read": fetching again a file that a fold has taken out of view."""

from msgspec import Struct

from lowtide.core.effects import Effect


class Rereads(Struct):
    """Follows a session's calls and folds."""

    last_used: dict[str, int] = {}  # path -> the reply that last read or changed it
    folded_through: int = 0
    since_fold: list[str] = []  # the files read again since the last fold

    def fold(self, through: int) -> None:
        self.folded_through, self.since_fold = through, []

    def call(self, effect: Effect, seq: int) -> bool:
        """Take note of a call in the reply numbered `seq`, and say whether it is a re-read."""
        again = [p for p in effect.read if self.last_used.get(p, seq) <= self.folded_through]
        self.since_fold += again
        self.last_used.update(dict.fromkeys(effect.read + effect.changed, seq))
        return bool(again)
