"""What is known of a model that another harness's log names."""

from datetime import UTC, datetime
from typing import Any

from lowtide.config.catalog import known
from lowtide.config.extras import has_extra
from lowtide.config.model import ModelConfig
from lowtide.core.events import Route
from lowtide.core.prices import Prices, PriceStep


def route_of(model: str, config: ModelConfig) -> Route:
    return Route(
        *(model, config.context_window, config.max_output_tokens),
        prices=config.prices,
        cache_ttl=config.cache_ttl_seconds,
    )


def look_up(model: str, when: float) -> Route:
    """From the catalog, else the list prices of that day, else with nothing filled in."""
    name = model.rpartition("/")[2]  # gateways put the vendor first
    if facts := known(name):
        return route_of(model, facts.config)
    return _listed(model, name, when) if name and has_extra("prices") else Route(model)


def _listed(model: str, name: str, when: float) -> Route:
    import genai_prices  # a third of a second, so only for a model that the catalog lacks

    day = datetime.fromtimestamp(when, UTC) if when else None
    try:
        found = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=1), name, genai_request_timestamp=day
        )
    except LookupError:
        return Route(model)
    price, window = found.model_price, found.model.context_window
    plain, output = _base(price.input_mtok), _base(price.output_mtok)
    if plain is None or output is None:
        return Route(model, window)
    prices = Prices(plain, output, _base(price.cache_read_mtok), _base(price.cache_write_mtok))
    if plain and (tiers := getattr(price.input_mtok, "tiers", None)):
        on_output = [float(t.price) / output for t in getattr(price.output_mtok, "tiers", ())]
        factors = float(tiers[0].price) / plain, next(iter(on_output), 1.0)
        prices.long_context = PriceStep(tiers[0].start, *factors)
    return Route(model, window, prices=prices)


def _base(price: Any) -> float | None:
    return None if price is None else float(getattr(price, "base", price))
