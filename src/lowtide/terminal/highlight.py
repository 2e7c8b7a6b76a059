"""Colouring a paragraph or a line of code. A lexer is slow to import, and waits till needed."""

from functools import cache
from typing import TYPE_CHECKING

from lowtide.terminal.blocks import parser
from lowtide.terminal.rows import ACCENT, BOLD, DIM, GOOD, WARN, ScreenRow, Styled

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_SPANS = {"strong": BOLD, "em": "italic", "s": "strike", "a": "underline"}
_TOKENS = {
    "Token.Comment": DIM,
    "Token.Keyword": "ansimagenta",
    "Token.Operator.Word": "ansimagenta",
    "Token.Literal.String": GOOD,
    "Token.Literal.Number": WARN,
    "Token.Name.Function": ACCENT,
    "Token.Name.Class": ACCENT,
    "Token.Name.Tag": ACCENT,
    "Token.Generic.Inserted": GOOD,
    "Token.Generic.Deleted": "ansired",
}
_LONGEST_CODE = 500  # characters; some lexers take quadratic time over a line


def inline(text: str, base: str = "") -> Styled:
    """A paragraph as styled text. A link is followed by its address, to be judged by."""
    line, styles, address = Styled(), [base], ""
    for token in parser().parseInline(text)[0].children or ():
        style = " ".join(styles)
        if token.nesting > 0:
            styles.append(_SPANS.get(token.tag, ""))
            address = str(token.attrs.get("href", address))
        elif token.nesting < 0:
            styles.pop()
            if token.tag == "a" and token.markup != "autolink" and line[-1:] != [(style, address)]:
                line.append((DIM, f" ({address})"))
        elif token.tag == "br":
            line.append((style, "\n"))
        elif token.type == "code_inline":
            line.append((f"{style} {ACCENT}", token.content))
        elif token.type == "image":
            line += [(style, token.content), (DIM, f" ({token.attrs['src']})")]
        else:
            line.append((style, token.content))
    return line


class Code:
    """Colours a code block line by line, at a cost that does not grow with the block."""

    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language.lower())
        self._opener = ""  # the line that began a string or a comment that is still open

    def row(self, line: str) -> ScreenRow:
        if self._lexer is None or len(line) > _LONGEST_CODE:
            return [("", line)]
        row, skipped, kind = ScreenRow(), len(self._opener), ""
        for at, token, text in self._lexer.get_tokens_unprocessed(f"{self._opener}{line}\n"):
            kind = str(token)
            if shown := text[max(0, skipped - at) :].removesuffix("\n"):
                row.append((_style(kind), shown))
        still_open = kind.startswith(("Token.Literal.String", "Token.Comment.Multiline"))
        self._opener = (self._opener or f"{line}\n") if still_open else ""
        # A lexer that is given less than a whole program may drop or repeat text.
        return row if "".join(text for _, text in row) == line else [("", line)]


@cache
def _style(kind: str) -> str:
    return next((style for name, style in _TOKENS.items() if kind.startswith(name)), "")


@cache
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language) if language else None
    except ClassNotFound:
        return None
