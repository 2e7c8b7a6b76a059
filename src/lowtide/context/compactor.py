"""Carrying out a fold: draft, summary, checks, and one commit."""

from collections.abc import Awaitable, Callable
from itertools import takewhile

from lowtide.context.budget import Budget
from lowtide.context.call_ids import with_unused_ids
from lowtide.context.checkpoint import Draft, cut_for
from lowtide.context.extension import Fold, Summarizer
from lowtide.context.journal import Journal
from lowtide.context.planner import cache_is_warm
from lowtide.context.settings import Compaction, ContextSettings
from lowtide.context.summary import Ladder, SummaryFailed, Writer, fault_in
from lowtide.context.view import View
from lowtide.core import tokens
from lowtide.core.errors import ContextFull, LowtideError
from lowtide.core.events import Attempt, Breaker, Checkpoint, Undo
from lowtide.core.live import Compacting, Notice
from lowtide.core.text import clean

_FIRST_PAUSE, _LONGEST_PAUSE = 30.0, 900.0  # seconds
_LEAST_GAIN = 150
_STALE = "(This summary ends before the latest steps that were folded; recall finds those.)"


class NotFolded(LowtideError):
    """History is exactly as it was."""


class NothingToFold(NotFolded):
    """No fault: a fold would not have helped."""


async def _nothing(_: object) -> None:
    pass


class Compactor:
    def __init__(
        self, journal: Journal, settings: ContextSettings, writer: Writer | Summarizer | None
    ) -> None:
        self._journal, self._view, self._writer = journal, journal.view, writer
        self._settings = settings.compaction or Compaction()
        self._ceiling = settings.planner.max_context_tokens if settings.planner else None
        self.before: Callable[[Fold], Awaitable[None]] = _nothing
        self.after: Callable[[Checkpoint], Awaitable[None]] = _nothing

    async def fold(
        self, fold: Fold, budget: Budget, *, required: bool = False, everything: bool = False
    ) -> Checkpoint:
        """Commit a checkpoint, or raise `NotFolded`.

        A fold that is `required` does without a summary rather than fail, and takes any gain.
        """
        view, asked = self._view, fold.reason in ("manual", "handoff")
        if (size := tokens.estimate(fold.focus)) > (most := budget.trigger // 8):
            raise NotFolded(f"That focus has {size:,} tokens. Keep it within {most:,}.")
        paused = not asked and view.breaker.left(self._journal.clock()) > 0
        if paused and not required:
            raise NotFolded("Summaries are paused after a failure.")
        keep = min(view.unscaled(fold.keep), self._room(budget) * 3 // 5)
        cut = len(view.items) if everything else cut_for(view.items, keep)
        fresh = sum(item.tokens for item in view.items[bool(view.checkpoint) : cut])
        least = _LEAST_GAIN if asked or required else self._room(budget) // 8
        if not required:
            least = min(least, view.size // 4)
        # Folding the tail of the last fold again would only make a summary of a summary.
        repeated = view.checkpoint is not None and view.items[-1].seq <= view.checkpoint.seq
        if not cut or ((fresh < least or repeated) and not (required or everything)):
            raise NothingToFold("There is too little new history to fold.")

        draft, earlier = self._draft(cut, budget), view.checkpoint
        bare = draft.checkpoint("", fold.reason)
        most = min(view.unscaled(budget.summary), draft.span_tokens - bare.tokens - 20)
        if fold.reason == "handoff":
            most = view.unscaled(budget.summary)
        elif most < min(least, view.unscaled(budget.summary) // 2):
            raise NothingToFold("Folding would free too little: the ledger keeps nearly all of it.")

        await self.before(fold)
        started = self._journal.clock()
        summary, method = tokens.head(earlier.summary if earlier else "", most - 30), "ledger"
        if summary and fresh and not summary.endswith(_STALE):
            summary += f"\n{_STALE}"
        if self._writer and fresh >= _LEAST_GAIN and not paused:
            try:
                summary, method = await self._summary(self._writer, fold, cut, most, budget)
            except SummaryFailed as failure:
                self._trip(str(failure), folding=required)
                if not required:
                    cause = str(failure).rstrip(".")
                    raise NotFolded(f"No summary: {cause}. History is unchanged.") from None
        checkpoint = draft.checkpoint(summary, fold.reason)
        checkpoint.method, checkpoint.why = method, fold.why
        checkpoint.saw = max(item.seq for item in view.items[: max(cut, view.last_step)])
        checkpoint.seconds = round(self._journal.clock() - started, 3)
        checkpoint = self._journal.append(checkpoint)
        if dropped := checkpoint.ledger.left_out - (earlier.ledger.left_out if earlier else 0):
            text = f"{dropped} of your messages no longer fit in view. /pin keeps a rule for good."
            self._journal.emit(Notice(text))
        await self.after(checkpoint)
        return checkpoint

    def edit(self, summary: str, budget: Budget) -> Checkpoint:
        """Put the user's version of the summary into the current checkpoint."""
        if self._view.checkpoint is None:
            raise NotFolded("There is no checkpoint yet. /compact makes one.")
        if (size := tokens.estimate(summary)) > (most := self._room(budget) // 4):
            raise NotFolded(f"That summary has {size:,} tokens. Keep it within {most:,}.")
        checkpoint = self._draft(1, budget).checkpoint(clean(summary).strip(), "edited")
        checkpoint.method = "user"
        return self._journal.append(checkpoint)

    def undo(self, budget: Budget) -> Undo:
        """Put back what the current checkpoint replaced, as the log has it."""
        view, checkpoint = self._view, self._view.checkpoint
        if checkpoint is None:
            raise NotFolded("There is no compaction to undo.")
        before = View.of(takewhile(lambda e: e.seq < checkpoint.seq, self._journal.events()))
        span = before.items[: checkpoint.replaces]
        count = view.scaled(view.size - checkpoint.tokens + sum(item.tokens for item in span))
        if count > budget.limit:
            raise ContextFull(
                f"The context would be {count:,} tokens, and {budget.limit:,} fit. "
                "Switch to a larger model, or look things up with /recall."
            )
        return self._journal.append(Undo(1, with_unused_ids(span, view.items[1:])))

    def _room(self, budget: Budget) -> int:
        most = self._view.unscaled(min(budget.trigger, self._ceiling or budget.trigger))
        return max(1_000, most - self._view.envelope.tokens)

    def _draft(self, cut: int, budget: Budget) -> Draft:
        view, room = self._view, self._room(budget)
        tail = sum(item.tokens for item in view.items[cut:])
        return Draft(view, cut, room, room * 4 // 5 - tail - view.unscaled(budget.summary) // 2)

    async def _summary(
        self, writer: Writer | Summarizer, fold: Fold, cut: int, most: int, budget: Budget
    ) -> tuple[str, str]:
        journal = self._journal
        journal.emit(Compacting())
        try:
            if isinstance(writer, Writer):
                ladder = Ladder(journal, writer, budget, self._settings, fold.focus)
                # With no cache to hit, a transcript is the cheaper request: it is much shorter.
                cached = fold.reason != "planned" or cache_is_warm(self._view, journal.clock())
                written = await ladder.write(cut, most, cached=cached)
            else:
                written = await self._from_plugin(writer, cut, fold.focus, most), "plugin"
        finally:
            journal.emit(Compacting(done=True))
        if self._view.breaker.failures:
            journal.append(Breaker(0))
        return written

    async def _from_plugin(self, summarizer: Summarizer, cut: int, focus: str, most: int) -> str:
        try:
            text = clean(await summarizer(self._view.items[:cut], focus)).strip()
            fault = fault_in(text, most)
        except Exception as error:  # a plugin may raise anything
            fault = f"the summarizer `{self._settings.summarizer}` raised {error!r}"
        if fault:
            self._journal.append(Attempt("summary", self._settings.summarizer, error=fault))
            raise SummaryFailed(fault)
        return text

    def _trip(self, cause: str, *, folding: bool) -> None:
        failures = self._view.breaker.failures + 1
        pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(failures - 1, 10))
        self._journal.append(Breaker(failures, until=self._journal.clock() + pause))
        meanwhile = "Folding with the ledger alone." if folding else "History is unchanged."
        text = f"The summary failed: {cause.rstrip('.')}. {meanwhile} Next try in {pause:.0f} s."
        self._journal.emit(Notice(text, warning=True))
