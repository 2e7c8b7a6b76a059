"""Markdown source as a flat list of the blocks that hold text, each with its margin."""

from functools import cache
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from lowtide.terminal.rows import DIM, ScreenRow, width_of

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

Kind = Literal["paragraph", "heading", "fence", "code", "rule", "table"]
_KINDS: dict[str, Kind] = {
    "paragraph_open": "paragraph",
    "heading_open": "heading",
    "fence": "fence",
    "code_block": "code",
    "hr": "rule",
    "table_open": "table",
}
_CONTAINERS = ("blockquote", "bullet_list", "ordered_list", "list_item")


class Block(Struct, kw_only=True):
    """It takes the lines of the source from `start` up to `end`."""

    kind: Kind
    start: int
    end: int
    containers: list[int]  # the line on which each list, item and quote around it starts
    first_margin: ScreenRow  # with the bullet, if an item starts here
    margin: ScreenRow
    text: str = ""
    fence: str = ""
    info: str = ""  # what follows an opening fence
    cells: list[list[str]] = []


@cache
def parser() -> "MarkdownIt":
    """It is slow to import, and the prompt does not wait for it."""
    from lowtide.core import markdown

    made = markdown.parser()
    made.options["maxNesting"] = 20  # a run of `[` costs time in proportion to it
    # The definition of a link would be shown nowhere, and comes after its uses have been printed.
    return made.disable("reference")


def blocks_of(lines: list[str]) -> list[Block]:
    tokens: list[Token] = []
    parser().block.parse("".join(f"{line}\n" for line in lines), parser(), {}, tokens)
    blocks, around = list[Block](), list["Token"]()
    for token in tokens:
        if token.type.rpartition("_")[0] in _CONTAINERS:
            around = [*around, token] if token.nesting > 0 else around[:-1]
        elif token.type in _KINDS:
            blocks.append(_block(token, around))
        elif token.type == "tr_open":
            blocks[-1].cells.append([])
        elif token.type == "inline" and blocks[-1].kind == "table":
            blocks[-1].cells[-1].append(token.content)
        elif token.type == "inline":
            blocks[-1].text = token.content
    return blocks


def _block(token: "Token", around: list["Token"]) -> Block:
    assert token.map
    start, end = token.map
    starts = [container.map[0] for container in around if container.map]
    first_margin, margin = ScreenRow(), ScreenRow()
    for container, container_start in zip(around, starts, strict=True):
        if container.tag == "blockquote":
            first_margin.append((DIM, "│ "))
            margin.append((DIM, "│ "))
        elif container.tag == "li":
            bullet = ("", f"{container.info}{container.markup} " if container.info else "• ")
            margin.append(("", " " * width_of([bullet])))
            first_margin.append(bullet if container_start == start else margin[-1])
    return Block(
        kind=_KINDS[token.type],
        start=start,
        end=end,
        containers=starts,
        first_margin=first_margin,
        margin=margin,
        text=token.content,
        fence=token.markup,
        info=token.info,
    )
