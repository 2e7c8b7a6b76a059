"""What a replay reports."""

from collections.abc import Iterator
from typing import Literal

from lowtide.core.figures import count, percent, tokens, usd
from lowtide.core.prices import Prices
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.report import Figures

Name = Literal["recorded", "dsh", "lowtide", "patched", "suggested"]


class Estimate(Figures):
    name: Name
    cost: float | None  # with the recorded pauses, and any renewals
    steps: int  # of the recording; re-reads come on top
    input_tokens: int | None
    cache_read_tokens: int | None
    output_tokens: int | None
    peak_context: int
    compactions: int | None
    rereads: int | None = None
    error: str | None = None  # why it could not go on; the figures are those up to there
    renewals: int = 0
    renewal_cost: float = 0.0
    cost_without_renewals: float | None = None
    cost_without_pauses: float | None = None  # were the cache never to expire


class Comparison(Figures):
    id: str
    harness: str
    model: str
    window: int | None
    prices: Prices | None
    outcomes: list[Estimate]
    like_for_like: bool  # "recorded" has the same tokenizer, system prompt and tools as the rest
    beside_cost: float | None = None  # subagents and side requests: the same in every column
    estimate: bool = True

    def cells(self, say: Phrasebook) -> list[list[str]]:
        """A column for each estimate, and a line for each figure that any of them has."""
        columns = [self._figures(estimate) for estimate in self.outcomes]
        heading = ["", *(say(f"replay-{estimate.name}") for estimate in self.outcomes)]
        lines = {label: [column[label] for column in columns] for label in columns[0]}
        return [heading] + [[say(f"replay-{k}"), *line] for k, line in lines.items() if any(line)]

    def _figures(self, of: Estimate) -> dict[str, str]:
        base = next((o.cost for o in self.outcomes if o.name == "dsh" and not o.error), None)
        comparable = not of.error and (self.like_for_like or of.name != "recorded")
        read = of.cache_read_tokens
        return {
            "cost": f">{usd(of.cost)}" if of.error else usd(of.cost),
            "ratio": percent(of.cost / base) if base and of.cost is not None and comparable else "",
            "beside": usd(self.beside_cost) if self.beside_cost else "",
            "unrenewed": _if_other(of.cost_without_renewals, of.cost),
            "unpaused": _if_other(of.cost_without_pauses, of.cost),
            "input": tokens(of.input_tokens),
            "hits": percent(
                read / of.input_tokens if of.input_tokens and read is not None else None
            ),
            "peak": tokens(of.peak_context),
            "compactions": count(of.compactions),
            "rereads": count(of.rereads),
            "renewals": count(of.renewals) if of.renewals else "",
        }

    def notes(self, say: Phrasebook) -> Iterator[str]:
        for o in self.outcomes:
            if o.error:
                name = say(f"replay-{o.name}")
                yield say("replay-failed", name=name, step=o.steps + 1, error=o.error)
        yield say("replay-note")
        if self.beside_cost:
            yield say("replay-beside-note")
        if not self.like_for_like:
            yield say("replay-foreign")


def _if_other(cost: float | None, bill: float | None) -> str:
    return "" if cost is None or cost == bill else usd(cost)
