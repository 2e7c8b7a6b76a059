"""The Markdown that models write, as every interface parses it."""

from unicodedata import east_asian_width

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis


def parser() -> MarkdownIt:
    """CommonMark with tables and strikethrough. Raw HTML stays text."""
    made = MarkdownIt("js-default")
    made.inline.ruler.at("emphasis", _emphasis)
    return made


def _emphasis(state: StateInline, silent: bool) -> bool:
    """CommonMark wants a space outside `**` that has punctuation inside, and Chinese has none.

    So beside a wide character, only a space on the inner side keeps asterisks from counting.
    """
    start, first = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before = state.src[start - 1] if start else " "
    after = state.src[state.pos] if state.pos < state.posMax else " "
    if state.src[start] == "*" and (_is_wide(before) or _is_wide(after)):
        for delimiter in state.delimiters[first:]:
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
    return True


def _is_wide(character: str) -> bool:
    return east_asian_width(character) in ("W", "F")
