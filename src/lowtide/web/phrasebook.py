"""The page's phrases, in the reader's language."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from lowtide.insight.phrases import LANGUAGES, Phrasebook

_HERE = Path(__file__).parent


class PagePhrasebook(Phrasebook):
    """The entries of the files in phrases/, and then those of stats."""

    def __call__(self, key: str, /, **values: object) -> str:
        if key not in entries():
            return super().__call__(key, **values)
        return self.vformat(entries()[key][LANGUAGES.index(self.language)], (), values)

    def __contains__(self, key: str) -> bool:
        return key in entries() or super().__contains__(key)

    def described(self, key: str, english: str) -> str:
        """What a command, a row or a setting says of itself."""
        return chinese("descriptions").get(key, english) if self.language == "zh" else english


@cache
def entries() -> dict[str, list[str]]:
    files = (_HERE / "phrases").glob("*.toml")
    return {key: pair for file in files for key, pair in _read(file).items()}


@cache
def chinese(name: str) -> dict[str, str]:
    """A table for text whose English stands in the code below the page."""
    return _read(_HERE / "chinese" / f"{name}.toml")


def _read(file: Path) -> dict[str, Any]:
    return tomllib.loads(file.read_text(encoding="utf-8"))
