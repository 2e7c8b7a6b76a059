"""Driving a fold: starting its summary, logging what came of it, and committing the checkpoint."""

import asyncio
from itertools import takewhile

from msgspec import Struct, structs

from lowtide.context.budget import Budget
from lowtide.context.call_ids import with_unused_ids
from lowtide.context.compaction import shares
from lowtide.context.compaction.commit import commit, is_stale
from lowtide.context.compaction.plan import FoldPlan, NotFolded, prepare
from lowtide.context.compaction.summary import Progress, SummaryFailed, SummaryModel, summarise
from lowtide.context.extension import Fold, Summarizer
from lowtide.context.hooks import Hooks
from lowtide.context.journal import Journal
from lowtide.context.settings import Compaction
from lowtide.context.view import View
from lowtide.core import tokens
from lowtide.core.errors import ContextFull
from lowtide.core.events import Attempt, Breaker, Checkpoint, Summarising, Summary, Undo
from lowtide.core.live import Compacting, Notice
from lowtide.core.prices import Usage, cost_of
from lowtide.core.prompts import prompt
from lowtide.core.text import clean

_FIRST_PAUSE, _LONGEST_PAUSE = 30.0, 900.0  # seconds
_LEASE = 600.0  # seconds for which no other process starts a summary of the same history


class _Job(Struct):
    """A summary that is being written in the background."""

    plan: FoldPlan
    progress: Progress
    task: "asyncio.Task[Summary | SummaryFailed]"


class Compactor:
    def __init__(
        self,
        journal: Journal,
        settings: Compaction,
        author: SummaryModel | Summarizer | None,
        hooks: Hooks,
        *,
        background: bool,
    ) -> None:
        self._journal, self._view, self._settings = journal, journal.view, settings
        self._author, self._hooks, self._background = author, hooks, background
        self._job: _Job | None = None

    @property
    def pending(self) -> "asyncio.Task[object] | None":
        """The task that writes a summary, until `collect` has logged it. It logs nothing itself."""
        return self._job.task if self._job else None

    @property
    def busy(self) -> bool:
        """Whether a summary is being written, here or elsewhere, or waits for its commit."""
        view = self._view
        leased = view.summarising and view.summarising.left(self._journal.clock())
        return bool(self._job or leased or view.summary)

    @property
    def can_start_early(self) -> bool:
        """Not again and again, where each process ends before its summary does."""
        in_background = self._background and self._author is not None
        return in_background and not self.busy and self._view.summaries_begun < 2

    async def start(self, fold: Fold, budget: Budget) -> None:
        """Begin an automatic fold if it can help. `commit_ready` ends it, perhaps steps later."""
        if self.busy or self._paused:
            return
        try:
            plan = self._prepare(fold, budget)
        except NotFolded:
            return
        author = self._author if plan.has_news else None
        if self._background and _shares_the_cache(author) and not plan.cached:
            return  # the next step fills the cache, and two requests at once would both miss
        await self._hooks.before_fold(fold)
        if author is None:
            await self._commit(_carried_over(plan), budget)
        elif self._background:
            self._launch(plan, author, budget)
        else:
            progress = self._progress()
            written = await self._write(plan, author, budget, progress)
            self._log(written, progress)
            if isinstance(written, Summary):
                await self._commit(written, budget, waiting_since=progress.started)

    def collect(self) -> None:
        """Log what came of the background summary, if it has ended."""
        if (job := self._job) and job.task.done():
            self._job = None
            if job.task.cancelled():
                self._log_abandoned(job.plan, job.progress)
            else:
                self._log(job.task.result(), job.progress)

    async def settle(self, seconds: float | None = None) -> None:
        """Wait for the background summary. It is given up after `seconds`, if they are stated."""
        if job := self._job:
            await asyncio.wait([job.task], timeout=seconds)
            job.task.cancel()
            await asyncio.wait([job.task])
            self.collect()

    async def commit_ready(self, budget: Budget) -> None:
        """Commit the summary that waits, unless history has changed under it or it is early."""
        self.collect()
        if (summary := self._view.summary) is None:
            return
        if is_stale(self._view, summary):
            self._journal.append(Summarising())
        elif summary.reason != "pressure" or self._view.count >= budget.trigger:
            await self._commit(summary, budget)

    async def fold(
        self, fold: Fold, budget: Budget, *, required: bool = False, everything: bool = False
    ) -> Checkpoint:
        """Fold now, while the caller waits, or raise `NotFolded`.

        A fold that is `required` does without a summary rather than fail.
        """
        began = self._journal.clock()
        plan = self._prepare(fold, budget, required=required, everything=everything)
        if fold.focus or everything:
            await self.settle(0)  # one that is under way was asked for something else
        else:
            await self.settle()
            if (ready := self._view.summary) and not is_stale(self._view, ready):
                ready = structs.replace(ready, keep=plan.keep, reason=fold.reason, why=fold.why)
                return await self._commit(ready, budget, waiting_since=began)

        await self._hooks.before_fold(fold)
        summary = _carried_over(plan)
        if self._author and plan.has_news and (fold.asked_for or not self._paused):
            progress = self._progress()
            try:
                written = await self._write(plan, self._author, budget, progress)
            except asyncio.CancelledError:
                self._log_abandoned(plan, progress)
                raise
            self._log(written, progress, folding_anyway=required)
            if isinstance(written, Summary):
                summary = written
            elif not required:
                raise NotFolded(
                    f"No summary: {str(written).rstrip('.')}. History is unchanged.",
                    code="no-summary",
                    cause=str(written),
                )
        return await self._commit(summary, budget, waiting_since=began)

    async def edit(self, text: str, budget: Budget) -> Checkpoint:
        """Put the user's version of the summary into the current checkpoint."""
        if (checkpoint := self._view.checkpoint) is None:
            raise NotFolded("There is no checkpoint yet. /compact makes one.", code="no-checkpoint")
        most = shares.SUMMARY.of(shares.room(self._view, budget))
        if (size := tokens.estimate(text)) > most:
            raise NotFolded(
                f"That summary has {size:,} tokens. Keep it within {most:,}.",
                code="too-long",
                size=size,
                most=most,
            )
        await self.settle(0)
        summary = Summary(
            text=clean(text).strip(),
            method="user",
            earlier=checkpoint.seq,
            through=checkpoint.through,
            reason="edited",
        )
        return self._journal.append(commit(self._view, summary, budget, await self._hooks.disk()))

    def undo(self, budget: Budget) -> Undo:
        """Put back what the current checkpoint replaced, as the log has it."""
        view, checkpoint = self._view, self._view.checkpoint
        if checkpoint is None:
            raise NotFolded("There is no compaction to undo.", code="no-compaction")
        before = View.of(takewhile(lambda e: e.seq < checkpoint.seq, self._journal.events()))
        span = before.items[: len(before.items) - len(before.kept_by(checkpoint))]
        count = view.scaled(view.size - checkpoint.tokens + sum(item.tokens for item in span))
        if count > budget.limit:
            raise ContextFull(
                f"The context would be {count:,} tokens, and {budget.limit:,} fit. "
                "Switch to a larger model, or look things up with /recall.",
                code="would-not-fit",
                size=count,
                most=budget.limit,
            )
        if self._job:
            self._job.task.cancel()
        return self._journal.append(Undo(1, with_unused_ids(span, view.items[1:])))

    @property
    def _paused(self) -> bool:
        return self._view.breaker.left(self._journal.clock()) > 0

    def _prepare(
        self, fold: Fold, budget: Budget, *, required: bool = False, everything: bool = False
    ) -> FoldPlan:
        cached = self._view.is_cached(self._journal.clock())
        return prepare(
            self._view, fold, budget, cached=cached, required=required, everything=everything
        )

    def _progress(self) -> Progress:
        return Progress(self._journal.clock, self._journal.emit)

    def _launch(self, plan: FoldPlan, author: SummaryModel | Summarizer, budget: Budget) -> None:
        self._journal.append(Summarising(until=self._journal.clock() + _LEASE))
        progress = self._progress()
        task = asyncio.create_task(self._write(plan, author, budget, progress))
        task.add_done_callback(lambda _: self._hooks.summary_ended(self.collect))
        self._job = _Job(plan, progress, task)

    async def _write(
        self, plan: FoldPlan, author: SummaryModel | Summarizer, budget: Budget, progress: Progress
    ) -> Summary | SummaryFailed:
        self._journal.emit(Compacting())
        try:
            summary = await summarise(plan, author, self._settings, budget, progress)
        except SummaryFailed as failure:
            return failure
        finally:
            self._journal.emit(Compacting(done=True))
        summary.seconds = progress.since(progress.started)
        return summary

    def _log(
        self, written: Summary | SummaryFailed, progress: Progress, *, folding_anyway: bool = False
    ) -> None:
        journal, failures = self._journal, self._view.breaker.failures
        for attempt in progress.attempts:
            journal.append(attempt)
        if isinstance(written, Summary):
            if failures:
                journal.append(Breaker(0))
            journal.append(written)
            return
        pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(failures, 10))
        journal.append(Breaker(failures + 1, until=journal.clock() + pause))
        meanwhile = "Folding with the ledger alone." if folding_anyway else "History is unchanged."
        text = f"The summary failed: {str(written).rstrip('.')}. {meanwhile}"
        journal.emit(
            Notice(
                f"{text} Next try in {pause:.0f} s.",
                warning=True,
                code="summary-failed",
                values={"cause": str(written), "seconds": f"{pause:.0f}"},
            )
        )

    def _log_abandoned(self, plan: FoldPlan, progress: Progress) -> None:
        """A request that is cut off reports no usage, so its cost is an estimate."""
        for attempt in progress.attempts:
            self._journal.append(attempt)
        if (request := progress.request) and isinstance(model := self._author, SummaryModel):
            size = round(plan.scale * sum(p.tokens for p in (request.envelope, *request.items)))
            usage = Usage(size, progress.chars // 3, cache_read=size if request.cache else 0)
            cost = cost_of(usage, model.prices)
            self._journal.append(Attempt("summary", model.model, cost=cost, error="given up"))
        if self._view.summarising:
            self._journal.append(Summarising())

    async def _commit(
        self, summary: Summary, budget: Budget, waiting_since: float | None = None
    ) -> Checkpoint:
        journal, earlier = self._journal, self._view.checkpoint
        checkpoint = commit(self._view, summary, budget, await self._hooks.disk())
        if waiting_since is not None:
            checkpoint.waited = round(max(0.0, journal.clock() - waiting_since), 3)
        checkpoint = journal.append(checkpoint)
        if dropped := checkpoint.ledger.left_out - (earlier.ledger.left_out if earlier else 0):
            journal.emit(
                Notice(
                    f"{dropped} of your oldest messages no longer fit whole. Summaries are asked "
                    "to restate their instructions; /pin keeps a rule word for word.",
                    code="words-dropped",
                    values={"count": str(dropped)},
                )
            )
        await self._hooks.after_fold(checkpoint)
        return checkpoint


def _shares_the_cache(author: SummaryModel | Summarizer | None) -> bool:
    return isinstance(author, SummaryModel) and author.budget is None


def _carried_over(plan: FoldPlan) -> Summary:
    """The earlier summary, for a fold that gets no new one."""
    text, caveat = plan.earlier.summary if plan.earlier else "", prompt("summary-outdated")
    text = tokens.head(text.removesuffix(caveat).strip(), plan.longest - 60)
    return plan.summary(f"{text}\n{caveat}" if text else "", "ledger", of=plan.span)
