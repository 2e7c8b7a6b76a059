"""Every label and finding, in English and Chinese."""

import os
import tomllib
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Any

from lowtide.core.figures import count, growth, percent, seconds, tokens, usd

LANGUAGES = ("en", "zh")
FORMATS: dict[str, Any] = {f.__name__: f for f in (tokens, growth, usd, seconds, percent, count)}


class Phrasebook(Formatter):
    """`say("key", name=value)` is the entry in phrases.toml. `{name:usd}` applies a format."""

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
    return Phrasebook(next(filter(None, map(os.environ.get, names)), "en")).language


@cache
def entries() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
