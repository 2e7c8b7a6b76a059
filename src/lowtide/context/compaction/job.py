"""One try at a summary, from its request to the log's record of what came of it."""

from lowtide.context.budget import Budget
from lowtide.context.compaction.plan import FoldPlan, is_stale
from lowtide.context.compaction.summary import Progress, SummaryFailed, SummaryModel, summarise
from lowtide.context.extension import Summarizer
from lowtide.context.journal import Journal
from lowtide.context.settings import Compaction
from lowtide.core.events import Attempt, Breaker, Summarising, Summary
from lowtide.core.live import Compacting, Notice
from lowtide.core.prices import Usage, cost_of

_FIRST_PAUSE, _LONGEST_PAUSE = 30.0, 900.0  # seconds


class Job:
    """`write` logs nothing, so it may run while another holds the log. `log` may be tried again."""

    def __init__(
        self,
        journal: Journal,
        plan: FoldPlan,
        author: SummaryModel | Summarizer,
        settings: Compaction,
        budget: Budget,
    ) -> None:
        self._journal, self._plan, self._author = journal, plan, author
        self._settings, self._budget = settings, budget
        self._model = self._model_in_use
        self.progress = Progress(journal.clock, journal.emit)
        self.outcome: Summary | SummaryFailed | None = None  # None if it was given up

    @property
    def shares_the_cache(self) -> bool:
        return isinstance(self._author, SummaryModel) and self._author.budget is None

    @property
    def is_stale(self) -> bool:
        plan = self._plan
        covered = plan.prefix if self.shares_the_cache else plan.span
        return is_stale(self._journal.view, plan.summary("", "", of=covered))

    @property
    def is_worth_waiting_for(self) -> bool:
        """The user may have left its model because that does not answer."""
        return not self.is_stale and (self._model == self._model_in_use or self.progress.chars > 0)

    async def write(self) -> None:
        progress = self.progress
        self._journal.emit(Compacting())
        try:
            summary = await summarise(
                self._plan, self._author, self._settings, self._budget, progress
            )
        except SummaryFailed as failure:
            self.outcome = failure
        except Exception as error:  # a plugin's provider may raise anything
            self.outcome = SummaryFailed(repr(error))
        else:
            summary.seconds = progress.since(progress.started)
            self.outcome = summary
        finally:
            self._journal.emit(Compacting(done=True))

    def log(self, *, folding_anyway: bool = False) -> None:
        journal, view, attempts = self._journal, self._journal.view, self.progress.attempts
        self._book_the_cut_off_request()
        while attempts:
            journal.append(attempts[0])
            del attempts[0]
        if isinstance(self.outcome, Summary):
            if view.breaker.failures:
                journal.append(Breaker(0))
            journal.append(self.outcome)
        elif self.outcome and self._model == self._model_in_use:
            self._pause(str(self.outcome), folding_anyway=folding_anyway)
        elif view.summarising:
            journal.append(Summarising())

    @property
    def _model_in_use(self) -> str | None:
        route = self._journal.view.route
        return route.model if route else None

    def _book_the_cut_off_request(self) -> None:
        """It reports no usage, so its cost is an estimate."""
        progress, model = self.progress, self._author
        if (request := progress.request) and isinstance(model, SummaryModel):
            size = round(self._plan.scale * request.tokens)
            usage = Usage(size, progress.chars // 3, cache_read=size if request.cache else 0)
            cost = cost_of(usage, model.prices)
            progress.attempts.append(Attempt("summary", model.model, cost=cost, error="given up"))
            progress.request = None

    def _pause(self, cause: str, *, folding_anyway: bool) -> None:
        journal = self._journal
        failures = journal.view.breaker.failures
        pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(failures, 10))
        journal.append(Breaker(failures + 1, until=journal.clock() + pause))
        meanwhile = "Folding with the ledger alone." if folding_anyway else "History is unchanged."
        journal.emit(
            Notice(
                f"The summary failed: {cause.rstrip('.')}. {meanwhile} Next try in {pause:.0f} s.",
                warning=True,
                code="summary-failed",
                values={"cause": cause, "seconds": f"{pause:.0f}"},
            )
        )
