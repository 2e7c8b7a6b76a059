"""The user's own words, carried through every checkpoint by the harness and not by a model.

What a checkpoint quotes is always an unbroken end of all that the user said. Any other choice could
keep a rule and lose the exception or the later message that changed it.
"""

from collections.abc import Sequence

from msgspec import Struct

from lowtide.context.compaction import shares
from lowtide.context.view import View
from lowtide.core import tokens
from lowtide.core.events import Item, Ledger, Quote, User

_SHORTEST_END = 200  # tokens; less of a message is not worth showing


class Quoted(Struct, frozen=True):
    quotes: list[Quote]
    left_out: int  # the messages that are missing, whole or in part, earlier folds' included


def quoted(view: View, span: Sequence[Item], room: int) -> Quoted:
    """All that the user has said in `span`, or as much of its end as has room."""
    said, left_out = _said(view, span)
    active = sum(quote.tokens for quote in said if view.turn and quote.seq >= view.turn)
    budget = shares.QUOTES.of(room) + min(active, shares.REQUEST.of(room))
    if sum(quote.tokens for quote in said) <= budget:
        return Quoted(said, left_out)

    said, kept = _without_repeats(said), list[Quote]()
    while said and said[-1].tokens <= budget:
        budget -= said[-1].tokens
        kept.append(said.pop())
    left_out += sum(1 for quote in said if not quote.cut)
    if said and (budget >= _SHORTEST_END or not kept):
        kept.append(_end_of(said[-1], max(budget, _SHORTEST_END), view, newest=not kept))
    return Quoted(kept[::-1], left_out)


def may_not_fit(view: View, span: Sequence[Item], room: int) -> bool:
    """Whether some will be left out, even if only once the turn in progress is over."""
    said, left_out = _said(view, span)
    return left_out > 0 or sum(quote.tokens for quote in said) > shares.QUOTES.of(room)


def _said(view: View, span: Sequence[Item]) -> tuple[list[Quote], int]:
    earlier = view.checkpoint.ledger if view.checkpoint else Ledger()
    new = [_quote(item) for item in span if isinstance(item, User)]
    return earlier.quotes + new, earlier.left_out


def _quote(user: User) -> Quote:
    images = "".join(f"\n[image: {image.path}]" for image in user.images)
    return _wrapped(user.seq, user.text + images)


def _wrapped(seq: int, text: str, *, cut: bool = False) -> Quote:
    block = f"<user-said id={seq}>\n{text}\n</user-said>\n"
    return Quote(seq, block, tokens.message_tokens(block), cut=cut)


def _without_repeats(said: list[Quote]) -> list[Quote]:
    """A message that was sent again and again stands once, as its newest copy."""
    newest = {quote.body: quote for quote in said}
    return [quote for quote in said if newest[quote.body] is quote]


def _end_of(quote: Quote, limit: int, view: View, *, newest: bool) -> Quote:
    """The last lines of a message. The newest keeps its start too, which says what it is about."""
    text, limit = quote.body, limit - 50
    start = tokens.head(text, limit // 2) + "…\n" if newest else ""
    end = tokens.tail(text, limit - tokens.estimate(start))
    end = end.partition("\n")[2] or end
    gap = view.pointer("part of this message is left out here", quote.seq)
    return _wrapped(quote.seq, f"{start}{gap}\n{end}", cut=True)
