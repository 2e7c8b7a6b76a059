"""Where the money and the time went: a sum for each use, with its largest case."""

from lowtide.core.prices import Prices, Usage
from lowtide.insight.report import Case, Share, Step


class Tally:
    def __init__(self) -> None:
        self._shares: dict[str, Share] = {}

    def add(self, kind: str, amount: float | None) -> None:
        if amount and amount > 0:
            if kind not in self._shares:
                self._shares[kind] = Share(kind)
            self._shares[kind].amount += amount

    def offer(self, kind: str, amount: float | None, step: int, seq: int, about: str = "") -> None:
        """Keep this case if it is the largest of its kind."""
        share = self._shares.get(kind)
        if share and amount and (share.largest is None or amount > share.largest.amount):
            share.largest = Case(amount=amount, step=step, seq=seq, about=about)

    def book(self, kind: str, amount: float | None, step: int, seq: int, about: str = "") -> None:
        self.add(kind, amount)
        self.offer(kind, amount, step, seq, about)

    def ranked(self) -> list[Share]:
        whole = sum(share.amount for share in self._shares.values())
        for share in self._shares.values():
            share.share = share.amount / whole
        return sorted(self._shares.values(), key=lambda share: -share.amount)


def cost_by_use(step: Step, usage: Usage | None, prices: Prices | None) -> dict[str, float]:
    """The step's cost, split as its list price splits. The parts add up to it."""
    if not step.cost:
        return {}
    if usage is None or prices is None or (listed := prices.cost(usage)) <= 0:
        return {"steps": step.cost}
    on_input, on_output = prices.factors(usage.input)
    output = usage.output * prices.output * on_output / 1e6
    if usage.cache_read is None:
        parts = {"input": listed - output, "output": output}
    else:
        carried = usage.cache_read * prices.hit * on_input / 1e6
        parts = {"new": listed - output - carried, "carried": carried, "output": output}
        if step.miss and step.miss.cost:
            parts[f"miss-{step.miss.cause}"] = again = min(step.miss.cost, parts["new"])
            parts["new"] -= again
    return {kind: part * step.cost / listed for kind, part in parts.items()}
