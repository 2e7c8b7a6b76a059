"""Driving a fold: when its summary is begun, awaited or given up, and when it is committed."""

import asyncio
from itertools import takewhile

from msgspec import Struct, structs

from lowtide.context.budget import Budget
from lowtide.context.call_ids import with_unused_ids
from lowtide.context.compaction import shares
from lowtide.context.compaction.hooks import FoldHooks
from lowtide.context.compaction.job import Job
from lowtide.context.compaction.plan import FoldPlan, NotFolded, is_stale, prepare
from lowtide.context.compaction.summary import SummaryModel
from lowtide.context.extension import Fold, Summarizer
from lowtide.context.journal import Journal
from lowtide.context.settings import Compaction
from lowtide.context.view import View
from lowtide.core import tokens
from lowtide.core.errors import ContextFull
from lowtide.core.events import Checkpoint, Summarising, Summary, Undo
from lowtide.core.live import Notice
from lowtide.core.prices import Prices
from lowtide.core.prompts import prompt
from lowtide.core.text import clean

_LEASE = 600.0  # seconds for which no other process starts a summary of the same history


class _Running(Struct, frozen=True):
    """A summary in the background, until it is in the log."""

    job: Job
    task: "asyncio.Task[None]"


class Compactor:
    def __init__(
        self,
        journal: Journal,
        settings: Compaction,
        author: SummaryModel | Summarizer | None,
        hooks: FoldHooks,
        *,
        background: bool,
    ) -> None:
        self._journal, self._view, self._settings = journal, journal.view, settings
        self._author, self._hooks, self.background = author, hooks, background
        self._running: _Running | None = None
        self._folding = False  # a caller of `fold` is waiting

    def take_over(self, earlier: "Compactor") -> None:
        """Go on with the summary that the engine of an earlier model or setting began."""
        if running := earlier._running:
            earlier._running = None
            self._follow(running)

    @property
    def other_model(self) -> Prices | None:
        """The prices of the model that writes summaries, unless it is the conversation's own."""
        author = self._author
        return author.prices if isinstance(author, SummaryModel) and author.budget else None

    @property
    def pending(self) -> "asyncio.Task[object] | None":
        """The task that writes a summary, until `collect` has logged it. It logs nothing itself."""
        return self._running.task if self._running else None

    @property
    def busy(self) -> bool:
        """Whether a summary is being written, here or elsewhere, or waits for its commit."""
        view = self._view
        leased = view.summarising and view.summarising.left(self._journal.clock())
        return bool(self._running or self._folding or leased or view.summary)

    @property
    def can_start_early(self) -> bool:
        """Not again and again, where each process ends before its summary does."""
        in_background = self.background and self._author is not None
        return in_background and not self.busy and self._view.summaries_begun < 2

    async def start(self, fold: Fold, budget: Budget) -> None:
        """Begin an automatic fold if it can help. `commit_ready` ends it, perhaps steps later."""
        if self.busy or self._paused or self._hooks.postpones(fold):
            return
        try:
            plan = self._prepare(fold, budget)
        except NotFolded:
            return
        job = self._job(plan, budget)
        if self.background and job and job.shares_the_cache and not plan.cached:
            return  # the next step fills the cache, and two requests at once would both miss
        await self._hooks.before_fold(fold)
        if self.busy:
            return  # a step and the keep-warm timer came at once
        if job is None:
            await self._commit(_carried_over(plan), budget)
        elif self.background:
            self._journal.append(Summarising(until=self._journal.clock() + _LEASE))
            self._follow(_Running(job, asyncio.create_task(job.write())))
        elif summary := await _written(job):
            await self._commit(summary, budget, waiting_since=job.progress.started)

    def collect(self) -> None:
        """Log what came of the background summary, if it has ended."""
        if (running := self._running) and running.task.done():
            running.job.log()
            self._running = None

    async def settle(self, seconds: float | None = None) -> None:
        """Wait for the background summary. It is given up after `seconds`, if they are stated."""
        if task := self.pending:
            await asyncio.wait([task], timeout=seconds)
            task.cancel()
            await asyncio.wait([task])
            self.collect()

    async def commit_ready(self, budget: Budget) -> None:
        """Commit the summary that waits, unless history has changed under it or it is early."""
        if self._running and self._running.job.is_stale:
            await self.settle(0)
        self.collect()
        if (summary := self._view.summary) is None:
            return
        if is_stale(self._view, summary):
            self._journal.append(Summarising())
        elif not self._is_early(summary, budget):
            await self._commit(summary, budget)

    async def fold(
        self, fold: Fold, budget: Budget, *, required: bool = False, everything: bool = False
    ) -> Checkpoint:
        """Fold now, while the caller waits, or raise `NotFolded`.

        A fold that is `required` does without a summary rather than fail.
        """
        began = self._journal.clock()
        plan = self._prepare(fold, budget, required=required, everything=everything)
        self._folding = True
        try:
            # One that is under way knows nothing of a focus, and leaves a tail.
            summary = await self._begun_earlier(plan, wanted=not (fold.focus or everything))
            summary = summary or await self._anew(plan, budget, required=required)
            return await self._commit(summary, budget, waiting_since=began)
        finally:
            self._folding = False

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
        return self._journal.append(await self._checkpoint(summary, budget))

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
        if self.pending:
            self.pending.cancel()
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

    def _job(self, plan: FoldPlan, budget: Budget) -> Job | None:
        if self._author is None or not plan.has_news:
            return None
        return Job(self._journal, plan, self._author, self._settings, budget)

    def _follow(self, running: _Running) -> None:
        self._running = running
        running.task.add_done_callback(lambda _: self._hooks.summary_ended(self.collect))

    def _is_early(self, summary: Summary, budget: Budget) -> bool:
        """One that was begun ahead of pressure waits for the trigger, to spare the cache."""
        near = budget.trigger - budget.retain <= self._view.count < budget.trigger
        return summary.reason == "pressure" and near and self._view.is_cached(self._journal.clock())

    async def _begun_earlier(self, plan: FoldPlan, *, wanted: bool) -> Summary | None:
        """The background's summary, if it will do for this plan. Any other is given up."""
        waits = wanted and self._running and self._running.job.is_worth_waiting_for
        await self.settle(None if waits else 0)
        ready = self._view.summary
        if not wanted or ready is None or is_stale(self._view, ready):
            return None
        return structs.replace(ready, keep=plan.keep, reason=plan.fold.reason, why=plan.fold.why)

    async def _anew(self, plan: FoldPlan, budget: Budget, *, required: bool) -> Summary:
        await self._hooks.before_fold(plan.fold)
        job = self._job(plan, budget)
        if job and (plan.fold.asked_for or not self._paused):
            if summary := await _written(job, folding_anyway=required):
                return summary
            if not required:
                raise NotFolded(
                    f"No summary: {str(job.outcome).rstrip('.')}. History is unchanged.",
                    code="no-summary",
                    cause=str(job.outcome),
                )
        return _carried_over(plan)

    async def _checkpoint(self, summary: Summary, budget: Budget) -> Checkpoint:
        from lowtide.context.compaction.commit import commit  # most processes never fold

        return commit(self._view, summary, budget, await self._hooks.disk())

    async def _commit(
        self, summary: Summary, budget: Budget, waiting_since: float | None = None
    ) -> Checkpoint:
        journal, earlier = self._journal, self._view.checkpoint
        checkpoint = await self._checkpoint(summary, budget)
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


async def _written(job: Job, *, folding_anyway: bool = False) -> Summary | None:
    try:
        await job.write()
    finally:  # what an interrupt cuts off is paid for too
        job.log(folding_anyway=folding_anyway)
    return job.outcome if isinstance(job.outcome, Summary) else None


def _carried_over(plan: FoldPlan) -> Summary:
    """The earlier summary, for a fold that gets no new one."""
    text, caveat = plan.earlier.summary if plan.earlier else "", prompt("summary-outdated")
    text = tokens.head(text.removesuffix(caveat).strip(), plan.longest - 60)
    return plan.summary(f"{text}\n{caveat}" if text else "", "ledger", of=plan.span)
