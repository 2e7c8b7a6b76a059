"""The Markdown that models write, as every interface parses it."""

from collections.abc import Callable
from functools import partial
from unicodedata import east_asian_width

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis, strikethrough


def parser() -> MarkdownIt:
    """CommonMark with tables and strikethrough. Raw HTML stays text."""
    made = MarkdownIt("js-default")
    made.inline.ruler.at("emphasis", partial(_beside_cjk, emphasis.tokenize))
    made.inline.ruler.at("strikethrough", partial(_beside_cjk, strikethrough.tokenize))
    return made


def _beside_cjk(
    tokenize: Callable[[StateInline, bool], bool], state: StateInline, silent: bool
) -> bool:
    """CommonMark wants a space outside `**` that has punctuation inside, and Chinese has none.

    So beside a wide character, only a space on the inner side keeps the marks from counting.
    """
    start, first = state.pos, len(state.delimiters)
    if not tokenize(state, silent):
        return False
    before = state.src[start - 1] if start else " "
    after = state.src[state.pos] if state.pos < state.posMax else " "
    if state.src[start] != "_" and (_is_wide(before) or _is_wide(after)):
        for delimiter in state.delimiters[first:]:
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
    return True


def _is_wide(character: str) -> bool:
    return east_asian_width(character) in ("W", "F")
