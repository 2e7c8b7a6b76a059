"""A finding, and the session as each check sees it."""

from collections.abc import Sequence

from msgspec import Struct

from lowtide.core.prices import Prices
from lowtide.insight.report import Figures, Report, Step, ToolUse

Values = dict[str, str | float | None]

SHOWN = 3  # pieces of evidence
NOTICEABLE, COSTLY = 0.03, 0.1  # of the bill
_TYPICAL = Prices(input=1, output=4, cache_read=0.1)  # only to rank, where prices are unknown


class Evidence(Figures):
    """`seq` is the event to look at: a step's reply, a call's result or a compaction."""

    kind: str
    step: int
    seq: int
    figures: Values


class Finding(Figures):
    """At stake are `tokens` and their `cost`, or `seconds`: this `share` of the session's."""

    kind: str
    evidence: list[Evidence]
    figures: Values = {}
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    share: float = 0.0


class Waste(Struct):
    """Tokens that need not have been processed, or read from the cache."""

    evidence: Evidence
    fresh: int = 0
    cached: int = 0
    cost: float | None = None  # if it is known better than the latest prices tell


class Examined:
    def __init__(self, report: Report) -> None:
        self.report, self.steps = report, report.steps
        self.compactions = [mark for mark in report.events if mark.kind == "compaction"]
        folded = {mark.step for mark in self.compactions}
        # A stretch is the steps between two compactions, recorded or not.
        self.stretches: list[list[Step]] = []
        for step in report.steps:
            shrank = (step.growth or 0) < -step.context // 2
            if not self.stretches or step.number - 1 in folded or shrank:
                self.stretches.append([])
            self.stretches[-1].append(step)
        self._left = [left for run in self.stretches for left in range(len(run) - 1, -1, -1)]
        self._priced = bool(report.prices and report.prices.miss)
        self._prices = report.prices if report.prices and self._priced else _TYPICAL

    def left(self, step: Step) -> int:
        """How many later requests carried what this step added."""
        return self._left[step.number - 1]

    def wasted(self, kind: str, cases: Sequence[Waste], **figures: float) -> Finding | None:
        """One finding for all the cases, with the costliest as its evidence."""
        if not cases:
            return None
        cost, bill = sum(map(self._cost, cases)), self._bill()
        return Finding(
            kind,
            [case.evidence for case in sorted(cases, key=self._cost, reverse=True)[:SHOWN]],
            {"count": len(cases), **figures},
            tokens=sum(max(case.fresh, case.cached) for case in cases),
            cost=cost if self._priced else None,
            share=min(1.0, cost / bill) if bill else 0.0,
        )

    def delayed(
        self, kind: str, cases: Sequence[tuple[float, Evidence]], **figures: float
    ) -> Finding | None:
        """The same for cases that each took so many seconds."""
        if not (lost := sum(seconds for seconds, _ in cases)):
            return None
        longest = sorted(cases, key=lambda case: -case[0])[:SHOWN]
        return Finding(
            kind,
            [evidence for _, evidence in longest],
            {"count": len(cases), **figures},
            seconds=lost,
            share=lost / max(lost, self.seconds),
        )

    @property
    def seconds(self) -> float:
        return sum(share.amount for share in self.report.time)

    def _cost(self, waste: Waste) -> float:
        if self._priced and waste.cost is not None:
            return waste.cost
        prices = self._prices
        return (waste.fresh * (prices.miss - prices.hit) + waste.cached * prices.hit) / 1e6

    def _bill(self) -> float:
        totals, prices = self.report.totals, self._prices
        if self._priced and totals.cost and not totals.unpriced_steps:
            return totals.cost
        sent = sum(step.context for step in self.steps)
        read = min(sent, totals.cache_read_tokens or 0)
        written = (totals.output_tokens or 0) * prices.output
        return ((sent - read) * prices.miss + read * prices.hit + written) / 1e6


def at_step(step: Step, kind: str, **figures: str | float | None) -> Evidence:
    return Evidence(kind, step.number, step.seq, figures)


def at_call(step: Step, call: ToolUse, kind: str, **figures: str | float | None) -> Evidence:
    """It points at the call's result, if that has come."""
    named: Values = {"tool": call.tool, "subject": call.subject}
    return Evidence(kind, step.number, call.seq or step.seq, named | figures)
