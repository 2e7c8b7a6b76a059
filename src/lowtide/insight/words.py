"""Every label and finding, in English and Chinese, and how figures are written."""

import os
import tomllib
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Any

LANGUAGES = ("en", "zh")
UNKNOWN = "?"


def tokens(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    size = abs(count)
    if size < 1000:
        return f"{count:.0f}"
    scaled, unit = (count / 1e3, "k") if size < 999_500 else (count / 1e6, "M")
    return f"{scaled:.{abs(scaled) < 99.95:d}f}".removesuffix(".0") + unit


def growth(count: int | None) -> str:
    return "" if count is None else "+" * (count > 0) + tokens(count)


def usd(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    if 0 < amount < 0.00005:
        return "<$.0001"
    return f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"


def seconds(span: float | None) -> str:
    if span is None:
        return UNKNOWN
    if span < 0.9995:
        return f"{span * 1000:.0f}ms"
    if span < 59.95:
        return f"{span:.1f}s"
    minutes, rest = divmod(round(span), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def percent(share: float | None) -> str:
    """Never rounded up to 100%, which would say that nothing was missed."""
    return UNKNOWN if share is None else f"{min(share, 0.99) if share < 1 else share:.0%}"


def count(number: float | None) -> str:
    return UNKNOWN if number is None else f"{number:,.0f}"


FORMATS: dict[str, Any] = {f.__name__: f for f in (tokens, growth, usd, seconds, percent, count)}


class Words(Formatter):
    """`words("key", name=value)` is the entry in words.toml. `{name:usd}` applies a format."""

    def __init__(self, language: str = "en") -> None:
        self.language = "zh" if language.lower().startswith("zh") else "en"

    def __call__(self, key: str, /, **values: object) -> str:
        return self.vformat(entries()[key][LANGUAGES.index(self.language)], (), values)

    def __contains__(self, key: str) -> bool:
        return key in entries()

    def format_field(self, value: Any, format_spec: str) -> str:
        return str(FORMATS[format_spec](value) if format_spec else value)

    def kind(self, kind: str) -> str:
        """The name of a part of the context, such as `results:bash`."""
        kind, _, tool = kind.partition(":")
        return self("kind-results-of", tool=tool) if tool else self(f"kind-{kind}")


def user_language() -> str:
    names = ("LC_ALL", "LC_MESSAGES", "LANG")
    return Words(next(filter(None, map(os.environ.get, names)), "en")).language


@cache
def entries() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
