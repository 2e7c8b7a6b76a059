"""Text from a model as HTML that can neither run nor load anything."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from lowtide.core.markdown import parser

_LONGEST = 200_000  # characters; more is shown as it was written
_LONGEST_BLOCK, _LONGEST_LINE = 10_000, 500  # of code; some lexers take quadratic time
_WEB_LINK = re.compile(r"(?i)https?://")


def markdown(text: str, *, coloured: bool = True) -> Markup:
    """Text that is drawn again at every frame is better not `coloured`."""
    if len(text) > _LONGEST:
        return Markup("<pre>{}</pre>").format(text)
    return Markup(_parser(coloured).render(text))


def marked(text: str, search: str) -> Markup:
    """`text` with each word of a search marked."""
    words = sorted(search.split(), key=len, reverse=True)
    if not words:
        return escape(text)
    pieces = re.split(f"({'|'.join(map(re.escape, words))})", text, flags=re.IGNORECASE)
    return Markup().join(
        Markup("<mark>{}</mark>").format(piece) if index % 2 else piece
        for index, piece in enumerate(pieces)
    )


def _opening(url: object) -> str:
    """Only a web address is a link. A relative one would resolve under the token."""
    if not _WEB_LINK.match(str(url)):
        return f'<a title="{escape(url)}">'
    return f'<a href="{escape(url)}" title="{escape(url)}" target="_blank" rel="noreferrer">'


def _link(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    return _opening(tokens[at].attrs["href"])


def _image(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    source = tokens[at].attrs["src"]
    return f"{_opening(source)}{escape(tokens[at].content or source)}</a>"


def _cell(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    """Alignment as a class, since the content security policy allows no style attribute."""
    side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="{escape(side)}">'


def _coloured(code: str, language: str, _: str) -> str:
    """Nothing, which leaves the code plain, unless its language is known."""
    if len(code) > _LONGEST_BLOCK or any(len(line) > _LONGEST_LINE for line in code.split("\n")):
        return ""
    lexer = _lexer(language.lower()) if language else None
    return highlight(code, lexer, HtmlFormatter(nowrap=True)) if lexer else ""


@lru_cache(64)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


@cache
def _parser(coloured: bool) -> MarkdownIt:
    made = parser()
    made.options["highlight"] = _coloured if coloured else None
    rules = {"link_open": _link, "image": _image, "th_open": _cell, "td_open": _cell}
    for name, rule in rules.items():
        made.add_render_rule(name, rule)
    return made
