"""When folding pays: rent or buy.

Each step pays *rent* on history that a fold would remove. A fold has a one-off *price*: its
summary, and the cache that it breaks. Folding when the rent paid since the last fold reaches that
price is the cheapest schedule for a context that grows steadily, and never costs more than twice
the best schedule chosen with hindsight.
"""

from msgspec import Struct

from lowtide.context import recall
from lowtide.context.extension import Fold
from lowtide.context.settings import Planner
from lowtide.context.view import View
from lowtide.core import calls
from lowtide.core.events import Reply
from lowtide.core.prices import Prices

# With no prices: a dear miss and a cheap hit, which errs on the side of leaving history alone.
_ASSUMED = Prices(input=1.0, output=4.0, cache_read=0.02)
_FIRST_CHECKPOINT = 12_000
_FIRST_SUMMARY = 2_000
_TRANSCRIPT = 0.6  # of the span: a transcript has no reasoning, and only the ends of long results
_REREAD = 2_000  # fresh tokens that it takes to look at something again
_USUAL_REREADS = 4
_MISSES_WITHOUT_CACHE = 4


class Plan(Struct, frozen=True):
    """The planner's arithmetic. `rent` and `price` are in USD, if the model's prices are known."""

    count: int
    after: int
    rent: float
    price: float
    floor: int
    ceiling: int | None
    keep: int
    priced: bool
    remarks: list[str]

    @property
    def due(self) -> bool:
        if self.ceiling and self.count >= self.ceiling:
            return True
        return self.count >= max(self.floor, self.after * 1.5) and self.rent >= self.price

    def fold(self) -> Fold | None:
        return Fold(self.keep, self.explain()) if self.due else None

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


def cache_is_warm(view: View, now: float) -> bool:
    """Whether the provider still holds the last request's prompt."""
    ttl = view.route.cache_ttl if view.route else None
    return bool(view.answered) and (ttl is None or -1 <= now - view.answered <= ttl)


def plan(view: View, settings: Planner, now: float, writer: Prices | None = None) -> Plan:
    """`writer` holds the prices of a separate summary model, which has no cache to read."""
    known = view.route.prices if view.route else None
    prices = known if known and known.miss else _ASSUMED
    hit, miss, count = prices.hit, prices.miss, view.count
    if prices.cache_read is None:
        hit = miss * _ASSUMED.hit
    remarks = []
    if view.misses >= _MISSES_WITHOUT_CACHE:
        hit = miss = prices.input
        remarks.append("no cache hits are reported, so every token is paid in full")

    ceilings = [settings.max_context_tokens]
    if prices.long_context:
        ceilings.append(max(settings.min_context_tokens, prices.long_context.above))
    ceiling = min(filter(None, ceilings), default=None)
    keep = min(settings.tail_tokens, ceiling // 4) if ceiling else settings.tail_tokens
    envelope = view.scaled(view.envelope.tokens)
    survivors = keep + (
        view.scaled(view.checkpoint.tokens) if view.checkpoint else _FIRST_CHECKPOINT
    )
    after = min(count, envelope + survivors)

    rent = max(0, view.carried - view.steps * after) * hit
    price = (view.summary_output or _FIRST_SUMMARY) * (writer or prices).output
    transcript = (count - after) * _TRANSCRIPT * (writer or prices).input
    if cache_is_warm(view, now):
        price += survivors * (miss - hit) + (transcript if writer else count * hit)
    else:
        price += transcript - (count - after) * miss
        remarks.append("the cache has expired, so the fold breaks none and spares refilling it")
    reread = _REREAD * miss + count * hit  # a step of its own, and fresh tokens
    price += _USUAL_REREADS * reread
    if count >= settings.min_context_tokens and rent >= price and (again := _rereads(view)):
        price += again * reread
        remarks.append(f"the last fold caused {again} re-reads, which are added to the cost")
    if settings.patience != 1:
        price *= settings.patience
        remarks.append(f"the cost is multiplied by the patience of {settings.patience:g}")
    floor, priced = settings.min_context_tokens, prices is known
    return Plan(
        count, after, rent / 1e6, max(0, price) / 1e6, floor, ceiling, keep, priced, remarks
    )


def _rereads(view: View) -> int:
    """How many folded files, and recalls, the model has asked for since the last fold."""
    if (checkpoint := view.checkpoint) is None:
        return 0
    since = (item for item in view.items if isinstance(item, Reply) and item.seq > checkpoint.seq)
    asked = [call for reply in since for call in reply.calls]
    paths = {calls.path_in(calls.arguments(call)) for call in asked if call.name == "read"}
    return len(paths & checkpoint.ledger.files.keys()) + sum(c.name == recall.NAME for c in asked)
