"""The texts that models are given, kept as files in `lowtide/prompts`."""

from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).parent.with_name("prompts")


def prompt(name: str, **values: object) -> str:
    """The template `name` with its `{fields}` filled in."""
    return _template(name).format(**values)


@cache
def _template(name: str) -> str:
    return (_FOLDER / f"{name}.md").read_text(encoding="utf-8").strip()
