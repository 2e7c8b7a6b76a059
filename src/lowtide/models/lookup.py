"""Finding the figures of a model that neither the settings nor the catalog give."""

import asyncio
from pathlib import Path

from msgspec import structs

from lowtide.config.catalog import KNOWN
from lowtide.config.errors import nearest
from lowtide.config.model import Model, ModelConfig, default_output
from lowtide.config.presets import preset_at
from lowtide.config.resolution import filled
from lowtide.config.secrets import masked
from lowtide.core.errors import LowtideError, ModelError
from lowtide.core.request import Provider
from lowtide.models.provider import HttpProvider

_LISTING_SECONDS = 3


async def looked_up(model: Model, provider: Provider, home: Path) -> Model:
    """`model` with a window and an output limit, and with prices if anything tells them."""
    if model.looked_up:
        return model
    if isinstance(provider, HttpProvider):
        model = await _from_server_and_library(model, provider, home)
    elif model.config.context_window is None and (limits := await provider.limits()):
        told = ModelConfig(context_window=limits[0], max_output_tokens=limits[1])
        model = _with_told(model, told)
    if (window := model.config.context_window) is None:
        raise LowtideError(
            f"{masked(model.base_url)} did not tell the window of {model.name}. "
            f"{await _other_names(model, provider)}To use it, set contextWindow for {model.id}.",
            code="no-window",
            model=model.id,
        )
    output = model.config.max_output_tokens or default_output(window)
    config = structs.replace(model.config, max_output_tokens=output)
    model = structs.replace(model, config=config, looked_up=True)
    if isinstance(provider, HttpProvider):
        provider.use(model)
    return model


async def _other_names(model: Model, provider: Provider) -> str:
    """A word on a misspelt name. A wrong address or key is raised, being the real fault."""
    if not isinstance(provider, HttpProvider):
        return ""
    try:
        names = await asyncio.wait_for(provider.names(), _LISTING_SECONDS)
    except TimeoutError:
        return ""
    except ModelError as error:
        if error.fault in ("network", "auth"):
            raise
        return ""
    near = None if model.name in names else nearest(model.name, names)
    return f"It lists no such model; did you mean `{near}`? " if near else ""


async def _from_server_and_library(model: Model, provider: HttpProvider, home: Path) -> Model:
    config = model.config
    # `deepseek-ai/DeepSeek-V4-Flash` may be the user's own copy, with a smaller window.
    may_be_a_copy = (
        model.sized_by == "catalog" and model.name not in KNOWN and not preset_at(model.base_url)
    )
    needs_window = config.context_window is None or may_be_a_copy
    if config.prices and not needs_window:
        return model
    from lowtide.config.price_list import with_list_prices

    told = await provider.listing.about(model.name, needs_window=needs_window)
    if needs_window and told.loads_on_demand and not told.config.context_window:
        await provider.greet()
        told = await provider.listing.about(model.name)
    if may_be_a_copy and told.self_hosted and told.config.context_window:
        model = _without_the_catalog(model, told.config.context_window)
    model = _with_told(model, told.config)
    if not told.self_hosted:
        return with_list_prices(model, home)
    # Such a server caches unasked.
    config = structs.replace(model.config, cache_marks=bool(model.config.cache_marks))
    return structs.replace(model, config=config)


def _with_told(model: Model, told: ModelConfig) -> Model:
    """A server tells what a model can write, and all that we reserve is lost to the context."""
    if told.context_window and told.max_output_tokens:
        output = min(told.max_output_tokens, default_output(told.context_window))
        told = structs.replace(told, max_output_tokens=output)
    return filled(model, told, "server")


def _without_the_catalog(model: Model, window: int) -> Model:
    config = structs.replace(
        model.config,
        context_window=None,
        max_output_tokens=min(model.config.max_output_tokens or window, default_output(window)),
        prices=model.config.prices if model.priced_by == "settings" else None,
    )
    return structs.replace(model, config=config, priced_by="settings" if config.prices else None)
