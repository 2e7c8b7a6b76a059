"""Keeping the provider's cache through a pause, for as long as that costs less than losing it."""

from typing import Literal

from msgspec import Struct

from lowtide.context.planner import Forecast
from lowtide.context.settings import Planner
from lowtide.context.view import View
from lowtide.core.request import Request

_MARGIN = 30.0  # seconds before expiry, for the request to get there


class Upkeep(Struct, frozen=True):
    """What to do at the time `at`, if no step has been made by then."""

    at: float
    action: Literal["renew", "fold"]
    cost: float  # USD, expected


def next_upkeep(view: View, settings: Planner, forecast: Forecast | None) -> Upkeep | None:
    """None means: let it expire. Without a `forecast`, folding is not an option."""
    cache, route = view.cache, view.route
    if not (route and route.prices and route.cache_ttl and settings.keep_warm_seconds):
        return None
    if cache.touched is None or not cache.size or not cache.renewals_hit:
        return None
    if view.summary:
        return None  # once the cache has expired, the next request commits it
    at = cache.touched + route.cache_ttl - min(_MARGIN, route.cache_ttl / 5)
    prices, factor = route.prices, route.prices.factors(cache.size)[0] / 1e6
    renewal = cache.size * prices.hit * factor
    allowed = cache.size * (prices.miss - prices.hit) * factor - cache.renewals_cost
    can_renew = renewal <= allowed and at - cache.answered <= settings.keep_warm_seconds

    if forecast and forecast.worth_folding and forecast.summary_price <= allowed:
        # Renewals are rent too. At the last chance, a fold spares most of the refill.
        spared = (forecast.count - forecast.after) * prices.miss * factor
        if forecast.due or (not can_renew and forecast.summary_price < spared):
            return Upkeep(at, "fold", forecast.summary_price)
    return Upkeep(at, "renew", renewal) if can_renew else None


def renewal(view: View) -> Request:
    """The last step's request again, to be answered with nothing."""
    return Request(
        view.envelope,
        tuple(view.items[: view.last_step]),
        max_tokens=1,
        purpose="keep-warm",
        session=view.session,
        rewritten=view.rewritten,
    )
