"""The first part of a fold: deciding what to fold, and what to ask a summary of. It is pure."""

from collections.abc import Sequence

from msgspec import Struct

from lowtide.context.budget import Budget
from lowtide.context.compaction import quotes, record, shares
from lowtide.context.extension import Fold
from lowtide.context.view import View
from lowtide.core import tokens
from lowtide.core.errors import LowtideError
from lowtide.core.events import Checkpoint, Envelope, Item, Note, Reply, Result, Summary

_LEAST_GAIN = 150  # tokens
_FRAME = 350  # tokens; a checkpoint's own wording and its shortest lists


class NotFolded(LowtideError):
    """History is exactly as it was."""


class NothingToFold(NotFolded):
    """No fault: a fold would not have helped."""


class FoldPlan(Struct, frozen=True, kw_only=True):
    """All that writing a summary needs. It holds no view, so the conversation can go on."""

    fold: Fold
    session: str
    envelope: Envelope
    rewritten: int
    scale: float  # the provider's tokens for each estimated one
    earlier: Checkpoint | None
    span: tuple[Item, ...]  # what is to be folded
    prefix: tuple[Item, ...]  # the span and the rest of the last request, which the cache holds
    cached: bool  # whether it still does
    keep: int | None  # the estimated tokens of the tail; None leaves no tail
    longest: int  # the estimated tokens that the summary may have
    has_news: bool  # whether the span holds enough that the earlier summary does not cover
    restate_rules: bool  # the user's words may not all fit, so the summary must state the rules

    def summary(self, text: str, method: str, of: Sequence[Item]) -> Summary:
        """The event that says `text` stands for these items."""
        return Summary(
            text=text,
            method=method,
            earlier=self.earlier.seq if self.earlier else 0,
            through=newest(of),
            keep=self.keep,
            reason=self.fold.reason,
            why=self.fold.why,
        )


def prepare(
    view: View,
    fold: Fold,
    budget: Budget,
    *,
    cached: bool,
    required: bool = False,
    everything: bool = False,
) -> FoldPlan:
    """Plan `fold`, or raise `NotFolded`. One that is `required` takes any gain."""
    if (size := tokens.estimate(fold.focus)) > (most := budget.trigger // 8):
        raise NotFolded(
            f"That focus has {size:,} tokens. Keep it within {most:,}.",
            code="too-long",
            size=size,
            most=most,
        )
    room, items, earlier = shares.room(view, budget), view.items, view.checkpoint
    keep = None if everything else min(view.unscaled(fold.keep), shares.TAIL.of(room))
    span = items[: cut_for(items, keep)]
    news = sum(item.tokens for item in span if item is not earlier)

    least = _LEAST_GAIN if fold.asked_for or required else room // 8
    if not required:
        least = min(least, view.size // 4)
    # Folding the tail of the last fold again would only make a summary of a summary.
    repeated = earlier is not None and items[-1].seq <= earlier.seq
    if not span or ((news < least or repeated) and not (required or everything)):
        raise NothingToFold("There is too little new history to fold.")

    longest = view.unscaled(budget.summary)
    if fold.reason != "handoff":
        # A checkpoint must be smaller than what it replaces.
        staying = _FRAME + tokens.estimate("".join(view.pins))
        staying += sum(quote.tokens for quote in quotes.quoted(view, span, room).quotes)
        staying += sum(
            min(note.tokens, cap) for note, cap in record.capped(view.notes.values(), room)
        )
        gain = sum(item.tokens for item in span) - staying
        if gain < min(least, longest // 2):
            raise NothingToFold("Folding would free too little: the ledger keeps nearly all of it.")
        longest = min(longest, gain)

    answered = isinstance(items[-1], Reply) and not items[-1].calls
    prefix = items[: max(len(span), len(items) if answered else view.last_step)]
    return FoldPlan(
        fold=fold,
        session=view.session,
        envelope=view.envelope,
        rewritten=view.rewritten,
        scale=view.meter.scale,
        earlier=earlier,
        span=tuple(span),
        prefix=tuple(prefix),
        cached=cached,
        keep=keep,
        longest=longest,
        has_news=news >= _LEAST_GAIN,
        restate_rules=quotes.may_not_fit(view, prefix, room),
    )


def is_stale(view: View, summary: Summary) -> bool:
    """Whether there has been another fold, an undo or a rewind since its plan was made."""
    earlier = view.checkpoint
    if summary.earlier != (earlier.seq if earlier else 0):
        return True
    return all(newest([item]) != summary.through for item in view.items)


def cut_for(items: Sequence[Item], keep: int | None) -> int:
    """How many items to fold so that the rest are within `keep` tokens, or are the last step."""
    if keep is None:
        return len(items)
    cut, kept = None, 0
    for index in reversed(range(len(items))):
        item = items[index]
        kept += item.tokens
        if cut is not None and kept > keep:
            break
        if isinstance(item, Note):
            # One that was moved behind a newer item belongs to that item's step.
            if cut is not None and (index == 0 or item.seq > newest(items[index - 1 : index])):
                cut = index
        elif not isinstance(item, Result):  # no call is parted from its result
            cut = index
    return cut or 0


def newest(items: Sequence[Item]) -> int:
    """The number of the newest event that these items stand for."""
    return max(item.through if isinstance(item, Checkpoint) else item.seq for item in items)
