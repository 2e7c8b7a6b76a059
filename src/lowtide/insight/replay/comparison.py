"""What a replay reports."""

from collections.abc import Iterator
from typing import Literal

from lowtide.core.figures import count, percent, tokens, usd
from lowtide.core.prices import Prices
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.report import Figures

Name = Literal["recorded", "dsh", "lowtide", "patched", "suggested"]


class Outcome(Figures):
    name: Name
    cost: float | None
    steps: int  # of the recording; re-reads come on top
    input_tokens: int | None
    cache_read_tokens: int | None
    output_tokens: int | None
    peak_context: int
    compactions: int | None
    rereads: int | None = None
    error: str | None = None  # why it could not go on; the figures are those up to there


class Comparison(Figures):
    id: str
    harness: str
    model: str
    window: int | None
    prices: Prices | None
    outcomes: list[Outcome]
    like_for_like: bool  # "recorded" has the same tokenizer, system prompt and tools as the rest
    estimate: bool = True

    def cells(self, say: Phrasebook) -> list[list[str]]:
        """A column for each outcome, and a row for each figure."""
        base = next((o.cost for o in self.outcomes if o.name == "dsh" and not o.error), None)
        labels = ("cost", "ratio", "input", "hits", "peak", "compactions", "rereads")
        columns = [["", *(say(f"replay-{label}") for label in labels)]]
        for o in self.outcomes:
            comparable = not o.error and (self.like_for_like or o.name != "recorded")
            ratio = percent(o.cost / base) if base and o.cost is not None and comparable else ""
            read = o.cache_read_tokens
            hits = read / o.input_tokens if o.input_tokens and read is not None else None
            columns.append(
                [
                    *(say(f"replay-{o.name}"), ">" * bool(o.error) + usd(o.cost), ratio),
                    *(tokens(o.input_tokens), percent(hits), tokens(o.peak_context)),
                    *(count(o.compactions), count(o.rereads)),
                ]
            )
        return [list(row) for row in zip(*columns, strict=True)]

    def notes(self, say: Phrasebook) -> Iterator[str]:
        for o in self.outcomes:
            if o.error:
                name = say(f"replay-{o.name}")
                yield say("replay-failed", name=name, step=o.steps + 1, error=o.error)
        yield say("replay-note")
        if not self.like_for_like:
            yield say("replay-foreign")
