"""List prices and windows from `genai-prices`, for a model that the catalog lacks."""

import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from lowtide.config.catalog import bare_name
from lowtide.config.model import Model, ModelConfig
from lowtide.config.presets import preset_at
from lowtide.config.resolution import filled
from lowtide.core.prices import Prices, PriceStep

_KEPT_SECONDS = 24 * 3600


def with_list_prices(model: Model, home: Path) -> Model:
    """`model` with the prices and the window that it lacks, if the library has them."""
    preset = preset_at(model.base_url)
    if (model.config.prices and model.config.context_window) or (preset and preset.local):
        return model
    host = preset.price_list if preset else None
    return filled(model, _remembered(model.name, host, home), "library")


def list_prices(name: str, host: str | None = None, when: float | None = None) -> ModelConfig:
    """The figures of that day, at `host` if the library knows it. Empty for an unknown model."""
    import genai_prices  # a third of a second

    day = datetime.fromtimestamp(when, UTC) if when else None
    bare = bare_name(name)
    # A vendor's own entry may be missing, or have no window.
    places = [(name, host), (bare, None), (name, "openrouter"), (bare, "zhipuai")]
    places += [(f"{vendor}/{bare}", "openrouter") for vendor in ("qwen", "google")]
    figures = ModelConfig()
    for ref, provider in places:
        with suppress(LookupError):
            found = genai_prices.calc_price(
                genai_prices.Usage(input_tokens=1),
                ref,
                provider_id=provider,
                genai_request_timestamp=day,
            )
            figures.prices = figures.prices or _prices(found.model_price)
            figures.context_window = found.model.context_window
            if figures.context_window:
                break
    return figures


def _remembered(name: str, host: str | None, home: Path) -> ModelConfig:
    """The library is slower to load than all the rest of a start, so its answer is kept a day."""
    from hashlib import sha256

    path = home / "prices" / sha256(f"{host} {name}".encode()).hexdigest()[:16]
    with suppress(OSError, msgspec.DecodeError):
        if 0 <= time.time() - path.stat().st_mtime < _KEPT_SECONDS:
            return msgspec.json.decode(path.read_bytes(), type=ModelConfig)
    found = list_prices(name, host)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with open(path, "wb", opener=lambda file, flags: os.open(file, flags, 0o600)) as out:
            out.write(msgspec.json.encode(found))
    return found


def _prices(price: Any) -> Prices | None:
    plain, output = _base(price.input_mtok), _base(price.output_mtok)
    if plain is None or output is None:
        return None
    prices = Prices(
        input=plain,
        output=output,
        cache_read=_base(price.cache_read_mtok),
        cache_write=_base(price.cache_write_mtok),
    )
    if plain and (tiers := getattr(price.input_mtok, "tiers", None)):
        output_tiers = getattr(price.output_mtok, "tiers", None)
        prices.long_context = PriceStep(
            above=tiers[0].start,
            input_factor=float(tiers[0].price) / plain,
            output_factor=float(output_tiers[0].price) / output if output_tiers else 1.0,
        )
    return prices


def _base(price: Any) -> float | None:
    return None if price is None else float(getattr(price, "base", price))
