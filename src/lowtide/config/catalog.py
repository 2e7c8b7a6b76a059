"""Models that need only a key, as of 2027-01-02. Settings override every figure here."""

from msgspec import Struct, structs

from lowtide.config.model import ModelConfig
from lowtide.core.prices import Prices, PriceStep

# Provider -> its default base URL, and the variable that holds the key for that URL.
PROVIDER_DEFAULTS: dict[str, tuple[str, str]] = {
    "openai-compatible": ("https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai-responses": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
}

# With no settings, the first of these whose key is set is used.
DEFAULT_MODELS = ["deepseek-flash", "claude-sonnet-5-6", "gpt-6.2-sol"]

HOUR = 3600  # Anthropic's longer cache

# Each model can write more, but whatever is reserved for a reply is taken from the context.
_OUTPUT = 65_536


class Known(Struct, frozen=True):
    provider: str
    config: ModelConfig
    key_variable: str


def _hosted(provider: str, window: int, prices: Prices, ttl: float, images: bool = True) -> Known:
    base_url, key_variable = PROVIDER_DEFAULTS[provider]
    config = ModelConfig(
        base_url=base_url,
        context_window=window,
        max_output_tokens=_OUTPUT,
        prices=prices,
        cache_ttl_seconds=ttl,
        images=images,
    )
    return Known(provider, config, key_variable)


def _deepseek(hit: float, miss: float, output: float, *, images: bool) -> Known:
    """Peak prices; off-peak is half. The cache lasts "hours to days", so take the low end."""
    prices = Prices(input=miss, output=output, cache_read=hit)
    return _hosted("openai-compatible", 1_048_576, prices, 2 * 3600, images)


def _claude(read: float, plain: float, write: float, output: float) -> Known:
    prices = Prices(input=plain, output=output, cache_read=read, cache_write=write)
    return _hosted("anthropic", 1_000_000, prices, 300)


def _gpt(read: float, plain: float, write: float, output: float) -> Known:
    """The window is 1,050,000, but input stops at 922,000 however short the reply is."""
    step = PriceStep(above=272_000, input_factor=2, output_factor=1.5)
    prices = Prices(plain, output, cache_read=read, cache_write=write, long_context=step)
    return _hosted("openai-responses", 922_000 + _OUTPUT, prices, 1800)


_FLASH = _deepseek(0.006, 0.30, 1.20, images=True)
_SONNET = _claude(0.10, 2, 2.50, 10)
_OPUS = _claude(0.20, 4, 5, 20)

KNOWN: dict[str, Known] = {
    "deepseek-flash": _FLASH,
    "deepseek-v4-flash": _FLASH,
    "deepseek-v4-pro": _deepseek(0.044, 1.32, 3.96, images=False),
    "claude-sonnet-5-6": _SONNET,
    "claude-sonnet-5-5": _SONNET,
    "claude-opus-5-6": _OPUS,
    "claude-opus-5-5": _OPUS,
    "gpt-6.2-sol": _gpt(0.10, 2, 2.50, 10),
    "gpt-6.1-terra": _gpt(0.05, 1, 1.25, 5),
}


def hour_long(prices: Prices) -> Prices:
    """Claude's prices with the one-hour cache, which costs twice the input price to write."""
    return structs.replace(prices, cache_write=2 * prices.input)


def known(name: str) -> Known | None:
    """What is known of the model that goes by `name` on the wire."""
    return KNOWN.get(name)
