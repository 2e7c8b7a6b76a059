"""When folding pays: rent or buy.

Each step pays *rent* on history that a fold would remove. A fold has a one-off *price*: its
summary, and the cache that it breaks. Folding when the rent paid since the last fold reaches that
price is the cheapest schedule for a context that grows steadily. The bill changes little near that
point, while every fold loses detail, so by default the planner waits for thrice the price.
"""

from msgspec import Struct

from lowtide.context.extension import Fold
from lowtide.context.settings import Planner
from lowtide.context.view import View
from lowtide.core.prices import Prices

# With no prices: a dear miss and a cheap hit, which errs on the side of leaving history alone.
_ASSUMED = Prices(input=1.0, output=4.0, cache_read=0.02)
_FIRST_CHECKPOINT = 14_000
_FIRST_SUMMARY = 4_000
_TRANSCRIPT = 0.6  # of the span: a transcript has no reasoning, and only the ends of long results
_REREAD = 2_000  # fresh tokens that it takes to look at something again
_USUAL_REREADS = 6
_MISSES_WITHOUT_CACHE = 4


class Forecast(Struct, frozen=True, kw_only=True):
    """The planner's arithmetic. Money is in USD, if the model's prices are known."""

    count: int
    after: int  # the context that a fold would leave
    rent: float
    price: float
    summary_price: float  # the part of `price` that is paid for the summary itself
    floor: int
    ceiling: int | None
    keep: int
    priced: bool
    remarks: list[str]

    @property
    def worth_folding(self) -> bool:
        return self.count >= max(self.floor, self.after * 1.5)

    @property
    def due(self) -> bool:
        return self.reaches_ceiling() or (self.worth_folding and self.rent >= self.price)

    def reaches_ceiling(self, growth: int = 0) -> bool:
        """Whether the context is at the ceiling, or will be after this much more."""
        return bool(self.ceiling and self.count + min(growth, self.ceiling // 4) >= self.ceiling)

    def fold(self) -> Fold:
        return Fold(keep=self.keep, why=self.explain())

    def explain(self) -> str:
        rent, price = (
            f"${amount:.4f}" if self.priced else f"{amount * 1e6:,.0f} fresh tokens"
            for amount in (self.rent, self.price)
        )
        sums = (
            f"carrying old history has cost {rent}; "
            f"folding {self.count:,} tokens to about {self.after:,} costs {price}"
        )
        remarks = list(self.remarks)
        if self.ceiling:
            remarks.append(f"always folds at {self.ceiling:,}")
        if self.count < self.floor and not self.due:
            remarks.append(f"never folds below {self.floor:,} to save money")
        return sums + "".join(f"; {remark}" for remark in remarks)


def forecast(
    view: View, settings: Planner, *, cold: bool = False, other_model: Prices | None = None
) -> Forecast:
    """`cold`: the cache has expired, and the fold can be over before it would be refilled.

    `other_model` holds the prices of a separate summary model, which has no cache to read.
    """
    known = view.route.prices if view.route else None
    prices = known if known and known.miss else _ASSUMED
    hit, miss, count = prices.hit, prices.miss, view.count
    if prices.cache_read is None:
        hit = miss * _ASSUMED.hit
    remarks = []
    if view.cache.misses >= _MISSES_WITHOUT_CACHE:
        hit = miss = prices.input
        remarks.append("no cache hits are reported, so every token is paid in full")

    ceilings = [settings.max_context_tokens]
    if prices.long_context:
        ceilings.append(max(settings.min_context_tokens, prices.long_context.above))
    ceiling = min(filter(None, ceilings), default=None)
    keep = min(settings.tail_tokens, ceiling // 4) if ceiling else settings.tail_tokens
    checkpoint = view.scaled(view.checkpoint.tokens) if view.checkpoint else _FIRST_CHECKPOINT
    survivors = keep + checkpoint
    after = min(count, view.scaled(view.envelope.tokens) + survivors)

    rent = max(0, view.carried - view.steps * after) * hit
    summary_price = (view.summary_output or _FIRST_SUMMARY) * (other_model or prices).output
    if other_model:
        summary_price += (count - after) * _TRANSCRIPT * other_model.input
    else:
        summary_price += count * (prices.input if cold else hit)
    price = summary_price + survivors * (miss - hit)
    if cold:
        price -= count * (miss - hit)
        remarks.append("the cache has expired, so the fold breaks none and spares refilling it")
    reread = _REREAD * miss + count * hit  # a step of its own, and fresh tokens
    price += _USUAL_REREADS * reread
    if again := len(view.rereads.since_fold):
        price += again * reread
        remarks.append(f"the last fold caused {again} re-reads, which are added to the cost")
    if wasted := view.summaries_begun * summary_price:
        price += wasted
        remarks.append("summaries that came to nothing are added to the cost")
    patience, trigger = settings.patience, view.route.trigger if view.route else None
    if trigger and count + view.recent_growth >= trigger and patience > 1:
        patience = max(1, patience / 3)  # waiting cannot spare a rewrite any more
    if patience != 1:
        price *= patience
        remarks.append(f"the cost is multiplied by the patience of {patience:g}")
    return Forecast(
        count=count,
        after=after,
        rent=rent / 1e6,
        price=max(0, price) / 1e6,
        summary_price=summary_price / 1e6,
        floor=settings.min_context_tokens,
        ceiling=ceiling,
        keep=keep,
        priced=prices is known,
        remarks=remarks,
    )
