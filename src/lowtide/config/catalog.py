"""The models whose figures ship with lowtide, as of 2027-01-04. Settings override every one."""

import re
import time

from msgspec import Struct, structs

from lowtide.config.model import Model, ModelConfig
from lowtide.config.presets import PRESETS, Preset, preset_at
from lowtide.core.prices import Prices, PriceStep

HOUR = 3600  # Anthropic's longer cache

# Each model can write more, but whatever is reserved for a reply is taken from the context.
_OUTPUT = 65_536
_DEEPSEEK_PEAK_HOURS = (1, 2, 3, 6, 7, 8, 9)  # UTC, Monday to Friday


class Known(Struct, frozen=True):
    preset: Preset
    config: ModelConfig


def _known(host: str, *, window: int, prices: Prices, ttl: float, images: bool = True) -> Known:
    config = ModelConfig(
        context_window=window,
        max_output_tokens=_OUTPUT,
        prices=prices,
        cache_ttl_seconds=ttl,
        images=images,
    )
    return Known(PRESETS[host], config)


def _deepseek(*, hit: float, miss: float, output: float, images: bool) -> Known:
    """Peak prices. The cache lasts "hours to days", so take the low end."""
    prices = Prices(input=miss, output=output, cache_read=hit)
    return _known("deepseek", window=1_048_576, prices=prices, ttl=2 * HOUR, images=images)


def _claude(*, read: float, plain: float, write: float, output: float) -> Known:
    prices = Prices(input=plain, output=output, cache_read=read, cache_write=write)
    return _known("anthropic", window=1_000_000, prices=prices, ttl=300)


def _gpt(*, read: float, plain: float, write: float, output: float) -> Known:
    """The window is 1,050,000, but input stops at 922,000 however short the reply is."""
    step = PriceStep(above=272_000, input_factor=2, output_factor=1.5)
    prices = Prices(plain, output, cache_read=read, cache_write=write, long_context=step)
    return _known("openai", window=922_000 + _OUTPUT, prices=prices, ttl=1800)


def _qwen(*, read: float, plain: float, write: float, output: float) -> Known:
    """Here because Alibaba's server tells nothing, and the price library lacks it."""
    prices = Prices(input=plain, output=output, cache_read=read, cache_write=write)
    return _known("qwen", window=1_000_000, prices=prices, ttl=300)


_FLASH = _deepseek(hit=0.006, miss=0.30, output=1.20, images=True)
_SONNET = _claude(read=0.10, plain=2, write=2.50, output=10)
_OPUS = _claude(read=0.20, plain=4, write=5, output=20)

KNOWN: dict[str, Known] = {
    "deepseek-flash": _FLASH,
    "deepseek-v4-flash": _FLASH,
    "deepseek-v4-pro": _deepseek(hit=0.044, miss=1.32, output=3.96, images=False),
    "claude-sonnet-5-6": _SONNET,
    "claude-sonnet-5-5": _SONNET,
    "claude-opus-5-6": _OPUS,
    "claude-opus-5-5": _OPUS,
    "gpt-6.2-sol": _gpt(read=0.10, plain=2, write=2.50, output=10),
    "gpt-6.1-terra": _gpt(read=0.05, plain=1, write=1.25, output=5),
    "qwen3.8-flash": _qwen(read=0.016, plain=0.15, write=0.20, output=0.47),
    "qwen3.8-max": _qwen(read=0.25, plain=2, write=2.50, output=6),
}


def known(name: str) -> Known | None:
    """What is known of the model that goes by `name` on the wire, at its vendor or a gateway."""
    return KNOWN.get(name) or KNOWN.get(bare_name(name))


def bare_name(name: str) -> str:
    """`claude-opus-5-6` of `anthropic/claude-opus-5.6` and `us.anthropic.claude-opus-5-6-v1:0`."""
    name = name.lower().rpartition("/")[2]
    _, claude, rest = name.partition("claude-")
    if not claude:
        return name
    return claude + re.sub(r"([-@]\d{8})?(-v\d:\d|-latest|\[1m\])?$", "", rest).replace(".", "-")


def hour_long(prices: Prices) -> Prices:
    """Claude's prices with the one-hour cache, which costs twice the input price to write."""
    return structs.replace(prices, cache_write=2 * prices.input)


def off_peak_factor(model: Model, when: float) -> float:
    """The share of the catalog's prices that the model's host charges at that time."""
    if model.priced_by != "catalog" or preset_at(model.base_url) is not PRESETS["deepseek"]:
        return 1
    now = time.gmtime(when)
    return 1 if now.tm_wday < 5 and now.tm_hour in _DEEPSEEK_PEAK_HOURS else 0.5
