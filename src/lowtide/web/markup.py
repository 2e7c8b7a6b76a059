"""Text from a model as HTML that can neither run nor load anything."""

import re
from collections.abc import Sequence
from typing import Any

from markdown_it.token import Token
from markupsafe import Markup, escape

from lowtide.core.markdown import parser

_LONGEST = 200_000  # characters; more is shown as it was written
_WEB_LINK = re.compile(r"(?i)https?://")


def markdown(text: str) -> Markup:
    if len(text) > _LONGEST:
        return Markup("<pre>{}</pre>").format(text)
    return Markup(_parser.render(text))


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


_parser = parser()
for _name, _rule in {
    "link_open": _link,
    "image": _image,
    "th_open": _cell,
    "td_open": _cell,
}.items():
    _parser.add_render_rule(_name, _rule)
