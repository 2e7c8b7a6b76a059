"""The third part of a fold: building the checkpoint from a summary and what is true by now."""

from lowtide.context.budget import Budget
from lowtide.context.compaction import excerpts, ledger, lines, quotes, record, shares
from lowtide.context.compaction.deeds import Deed, deeds
from lowtide.context.compaction.freshness import Freshness
from lowtide.context.compaction.hooks import Disk
from lowtide.context.compaction.plan import NotFolded, cut_for, is_stale, newest
from lowtide.context.recall import text_of
from lowtide.context.view import View
from lowtide.core import tokens
from lowtide.core.events import Checkpoint, Excerpt, Ledger, Summary


class StalePlan(NotFolded):
    """History has changed under the summary, which no longer describes it."""


def commit(view: View, summary: Summary, budget: Budget, disk: Disk | None) -> Checkpoint:
    """The checkpoint to log. The steps made while the summary was written become its tail."""
    if is_stale(view, summary):
        raise StalePlan("History changed while the summary was being written.")
    covered = [item for item in view.items if newest([item]) <= summary.through]
    span = covered[: max(1, cut_for(view.items, summary.keep))]
    tail, through, room = view.items[len(span) :], newest(span), shares.room(view, budget)
    earlier = view.checkpoint.ledger if view.checkpoint else Ledger()
    done = list(deeds(view, view.items))
    folded = [deed for deed in done if deed.result.seq <= through]

    said = quotes.quoted(view, span, room)
    kept = Ledger(
        quotes=said.quotes,
        left_out=said.left_out,
        files=ledger.files(earlier, folded, disk.changed if disk else None),
        failures=ledger.failures(earlier, done, through),
        spills=ledger.spills(earlier, span),
        last_said=ledger.last_said(earlier, span),
    )
    opening, closing = record.opening(view, kept), record.closing(view, through)
    standing = record.standing(view, through, room)
    quoted_tokens = sum(quote.tokens for quote in kept.quotes)
    essential = quoted_tokens + tokens.estimate(opening + standing + summary.text + closing)

    # The rest is a convenience. It gets what is left, and never eats the gain of the fold.
    span_tokens = sum(item.tokens for item in span)
    held = view.checkpoint.tokens if view.checkpoint else 0
    spare = min(
        shares.EXTRAS.of(room),
        shares.AFTER_FOLD.of(room) - essential - sum(item.tokens for item in tail),
        held + (span_tokens - held) * 2 // 3 - essential,
    )
    listed = record.facts(kept, max(150, min(shares.FACTS.of(room), spare // 3)))
    kept.excerpts = _file_text(
        view,
        done,
        Freshness(done, disk.read if disk else None),
        through=through,
        user_said="".join(quote.text for quote in kept.quotes),
        in_view="\n".join([listed, summary.text, *(text_of(item) or "" for item in tail)]),
        room=room,
        spare=spare - tokens.estimate(listed),
    )

    body = record.body(kept, listed=listed, summary=summary.text)
    text = f"{standing}<record>\n{body}\n</record>\n"
    size = quoted_tokens + tokens.message_tokens(opening, text, closing)
    return Checkpoint(
        through=through,
        opening=opening,
        ledger=kept,
        record=text,
        closing=closing,
        summary=summary.text,
        tokens=size,
        reason=summary.reason,
        method=summary.method,
        why=summary.why,
        saw=max(summary.through, view.checkpoint.saw if view.checkpoint else 0),
        before=view.count,
        freed=view.scaled(span_tokens - size),
        seconds=summary.seconds,
    )


def _file_text(
    view: View,
    done: list[Deed],
    fresh: Freshness,
    *,
    through: int,
    user_said: str,
    in_view: str,
    room: int,
    spare: int,
) -> list[Excerpt]:
    """Documents, passages and single lines, in `spare` tokens."""
    earlier = view.checkpoint.ledger.excerpts if view.checkpoint else []
    known = excerpts.known(earlier, done, through)
    pointed = excerpts.documents(known, user_said, fresh)
    chosen = excerpts.newest_within(pointed, min(shares.DOCUMENTS.of(room), spare // 2), fresh)
    spare -= excerpts.size(chosen)

    whole = {excerpt.path for excerpt in chosen}
    in_use = [e for e in excerpts.in_use(known, view.rereads.since_fold) if e.path not in whole]
    wanted = min(excerpts.wanted(earlier, done), shares.EXCERPTS.of(room), spare * 2 // 3)
    passages = excerpts.newest_within(in_use, wanted, fresh)
    spare -= excerpts.size(passages)

    chosen += passages
    return chosen + lines.chosen(
        earlier,
        done,
        in_view="\n".join([user_said, in_view, *(excerpt.text for excerpt in chosen)]),
        budget=min(shares.LINES.of(room), spare),
        fresh=fresh,
    )
