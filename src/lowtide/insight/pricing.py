"""What is known of a model that another harness's log names."""

from lowtide.config.catalog import known
from lowtide.config.model import ModelConfig
from lowtide.config.price_list import list_prices
from lowtide.core.events import Route


def route_of(model: str, config: ModelConfig) -> Route:
    return Route(
        model,
        window=config.context_window,
        max_output=config.max_output_tokens,
        prices=config.prices,
        cache_ttl=config.cache_ttl_seconds,
    )


def look_up(model: str, when: float) -> Route:
    """From the catalog, else the list prices of that day, else with nothing filled in."""
    if facts := known(model):
        return route_of(model, facts.config)
    return route_of(model, list_prices(model, when=when)) if model else Route(model)
