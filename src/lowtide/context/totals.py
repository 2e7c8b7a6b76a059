"""The running sums of a session."""

from msgspec import Struct

from lowtide.core.events import Attempt, Reply


class Totals(Struct):
    """What the session has used, summaries and subagents included."""

    steps: int = 0
    input: int = 0
    cache_read: int | None = None
    output: int = 0
    cost: float | None = None

    def add(self, paid: Reply | Attempt) -> None:
        if paid.usage:
            self.input += paid.usage.input
            self.output += paid.usage.output
            if paid.usage.cache_read is not None:
                self.cache_read = (self.cache_read or 0) + paid.usage.cache_read
        if paid.cost is not None:
            self.cost = (self.cost or 0) + paid.cost
