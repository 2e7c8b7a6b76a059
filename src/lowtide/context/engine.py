"""The engine: it keeps one conversation within its budget. Every interface drives this class.

A host admits prompts and results through `intake`, and calls `step`. One that sends its own
requests calls `prepare`, and then `record` or `recover`.
"""

from contextlib import suppress
from itertools import takewhile

from msgspec import structs
from msgspec.json import encode

from lowtide.context import keep_warm, pins, planner, rewinding, rewrites
from lowtide.context.budget import Budget, budget_for
from lowtide.context.call_ids import name_calls
from lowtide.context.compaction.compactor import Compactor
from lowtide.context.compaction.hooks import FoldHooks
from lowtide.context.compaction.summary import Complete, SummaryModel
from lowtide.context.composition import composition
from lowtide.context.extension import Fold, Summarizer
from lowtide.context.intake import Intake, Output
from lowtide.context.journal import Journal
from lowtide.context.policies import Policies
from lowtide.context.recovery import Recovery
from lowtide.context.settings import Compaction, ContextSettings
from lowtide.context.stages import Stages, pressure
from lowtide.core.errors import ContextFull, ModelError, UsageError
from lowtide.core.events import (
    Attempt,
    Checkpoint,
    Envelope,
    Limit,
    Note,
    Reply,
    Rewind,
    Route,
    ToolSpec,
)
from lowtide.core.live import Live, Retrying
from lowtide.core.prices import Usage, cost_of
from lowtide.core.request import Request
from lowtide.core.text import clean
from lowtide.core.tokens import estimate, message_tokens, parts_of

_UNKNOWN_OUTCOME = (
    "Interrupted: this call may not have run, or only in part. Check before you repeat it."
)


class Engine:
    """`route` must have its window and output limit. With no `author`, folds have no summary.

    With `background`, an automatic summary is a task that outlives the `prepare` which began it.
    """

    def __init__(
        self,
        journal: Journal,
        settings: ContextSettings,
        route: Route,
        author: SummaryModel | Summarizer | None,
        *,
        hooks: FoldHooks | None = None,
        background: bool = False,
    ) -> None:
        self.journal, self.view, self.settings = journal, journal.view, settings
        hooks, compaction = hooks or FoldHooks(), settings.compaction or Compaction()
        self._route = route
        if compaction.summarizer == "none":
            author = None
        self.compactor = Compactor(journal, compaction, author, hooks, background=background)
        self._stages = Stages(journal, settings, self.compactor)
        self._policies = Policies(
            journal, settings.planner, hooks.policies, self._stages, self.compactor
        )
        self._sent = 0  # the log's last event when the latest request was made
        trigger = budget_for(route.window or 0, route.max_output or 0, settings).trigger
        route = structs.replace(route, trigger=trigger)
        if not self.view.route or structs.replace(self.view.route, seq=0, time=0.0) != route:
            journal.append(route)
        self._recovery = Recovery(journal, settings, route, self._stages)

    @property
    def budget(self) -> Budget:
        return self._recovery.budget

    def begin(self, system: str, tools: list[ToolSpec], *, recall: str = "recall") -> None:
        """Fix the system prompt and the tools. `recall` is that tool's name, or empty."""
        size = sum(
            estimate(encode([t.name, t.description, t.parameters]).decode()) + 16 for t in tools
        )
        self.journal.append(Envelope(clean(system), tools, message_tokens(system), size, recall))

    def intake(self, calls: int = 0) -> Intake:
        self._recovery.reset()
        return Intake(self.journal, self.budget, calls=calls, planner=self.settings.planner)

    def close_open_calls(self) -> None:
        """Give each call that lacks a result one that says so, which keeps history valid."""
        intake = self.intake(len(calls := self.view.open_calls()))
        for call in calls:
            intake.result(call, Output(_UNKNOWN_OUTCOME, error=True, ended="stopped"), intake.limit)

    async def step(self, complete: Complete) -> Reply:
        """Make one request, shrinking the context and trying again if it is refused as too big."""
        started = 0.0

        def follow(event: Live) -> None:
            nonlocal started
            if isinstance(event, Retrying):
                wait = round(event.seconds, 3)
                self._failed(event.error, event.usage, self._since(started), wait=wait)
                started = self.journal.clock() + wait  # a reply's time is that of its own try
            self.journal.emit(event)

        while True:
            request, started = await self.prepare(), self.journal.clock()
            try:
                reply = await complete(request, follow)
            except ModelError as error:
                self._failed(str(error), error.usage, self._since(started))
                await self.recover(error)
                continue
            reply.seconds = self._since(started)
            if self._recovery.ran_out_of_window(reply, request.max_tokens):
                with suppress(ModelError):  # if nothing can be freed, the stub is all there is
                    await self.recover(full := ModelError("No room was left to reply.", "overflow"))
                    self._failed(str(full), reply.usage, reply.seconds)
                    continue
            return self.record(reply)

    async def prepare(self) -> Request:
        """Check pressure, and return a request that fits."""
        view, budget, stages = self.view, self.budget, self._stages
        if min(view.envelope.tokens, view.scaled(view.envelope.tokens)) > budget.limit:
            raise self._full("The system prompt and the tools leave no room for a conversation")
        await self.compactor.commit_ready(budget)
        if view.media > view.media_limit:
            stages.commit(rewrites.offload(view, view.media_limit // 2))
        if view.count < budget.trigger or not stages.automatic:
            stages.clear_if_due(budget)
            await self._policies.consult(budget)
        elif view.count <= budget.limit:
            await stages.under_pressure(budget)
        if view.count > budget.limit:
            await stages.by_force(pressure(budget), budget.limit, budget)
        if stages.automatic and budget.beside(min(view.count, view.size)) < 64:
            raise self._full("Nothing more can be folded, and the request still does not fit")
        self._sent = view.seq
        return Request(
            view.envelope,
            tuple(view.items),
            max_tokens=budget.output_for(view.count),
            session=view.session,
            rewritten=view.rewritten,
        )

    def record(self, reply: Reply) -> Reply:
        """Log the model's answer to the last request."""
        view = self.view
        name_calls(reply, view)
        reply.tokens = message_tokens(*parts_of(reply))
        if reply.extra and reply.usage:  # it may hold reasoning that is counted but not shown
            reply.tokens = max(reply.tokens, view.unscaled(reply.usage.output))
        reply.model, reply.cost = self._route.model, cost_of(reply.usage, self._route.prices)
        late = takewhile(
            lambda item: isinstance(item, Note) and item.seq > self._sent > 0, reversed(view.items)
        )
        reply.overtakes, self._sent = len(list(late)), 0
        reply = self.journal.append(reply)
        self._recovery.passed()
        return reply

    async def recover(self, error: ModelError) -> None:
        """Return if the next request has a chance, having made room. Otherwise raise `error`."""
        await self._recovery.recover(error)

    async def compact(self, focus: str = "") -> Checkpoint:
        keep = min(self.budget.retain, self.view.count // 4)
        fold = Fold(keep=keep, why="asked for", reason="manual", focus=focus)
        return await self.compactor.fold(fold, self.budget)

    async def hand_off(self, focus: str = "") -> Checkpoint:
        """Fold the whole conversation."""
        fold = Fold(keep=0, why="asked for", reason="handoff", focus=focus)
        return await self.compactor.fold(fold, self.budget, everything=True)

    def rewind(self, to: int, *, keep_folds: bool = False) -> Rewind:
        """Go back to the context as it was after event `to`. See `rewinding.rewind`."""
        return rewinding.rewind(self.journal, to, keep_folds=keep_folds)

    def clear_session(self) -> int:
        """Run micro-compaction now, and return the tokens freed."""
        if not (self.settings.micro and self.settings.micro.clearable_tools):
            raise UsageError(
                "No tool's results may be cleared. Set compaction-micro's clearableTools.",
                code="nothing-clearable",
            )
        rewrite = rewrites.clear(self.view, self.settings.micro)
        self._stages.commit(rewrite)
        return rewrite.freed

    def forget_limits(self) -> None:
        """Trust the configured window again."""
        self.journal.append(Limit(self._route.model))

    def pin(self, text: str) -> None:
        """Tell the model a rule now, and again in every checkpoint."""
        pins.add(self.journal, text, self.budget)

    def unpin(self, gone: list[str]) -> None:
        pins.remove(self.journal, gone)

    def forecast(self) -> planner.Forecast | None:
        """The planner's arithmetic as it stands, if the planner is on."""
        return self._policies.forecast()

    def upkeep(self) -> keep_warm.Upkeep | None:
        """What to do for the cache if the present pause lasts. The host keeps the timer."""
        if self.settings.planner is None:
            return None
        forecast = self.forecast() if self.compactor.can_start_early else None
        return keep_warm.next_upkeep(self.view, self.settings.planner, forecast)

    async def keep_warm(self, complete: Complete) -> None:
        """Carry out `upkeep`, now that its time has come."""
        started = self.journal.clock()
        if (upkeep := self.upkeep()) is None or not self.view.is_cached(started):
            return
        if upkeep.action == "fold" and (forecast := self.forecast()):
            await self.compactor.start(forecast.fold(), self.budget)
            if self.compactor.busy or not self.view.is_cached(started):
                return
        renewal = Attempt("keep-warm", self._route.model)
        try:
            renewal.usage = (await complete(keep_warm.renewal(self.view), lambda _: None)).usage
        except ModelError as error:
            renewal.error, renewal.usage = str(error), error.usage
        renewal.cost = cost_of(renewal.usage, self._route.prices)
        renewal.seconds = self._since(started)
        self.journal.append(renewal)

    def _failed(
        self, error: str, usage: Usage | None, seconds: float | None, *, wait: float | None = None
    ) -> None:
        cost = cost_of(usage, self._route.prices)
        attempt = Attempt(
            "step", self._route.model, usage, cost=cost, seconds=seconds, error=error, wait=wait
        )
        self.journal.append(attempt)

    def _since(self, started: float) -> float:
        return round(max(0.0, self.journal.clock() - started), 3)

    def _full(self, cause: str) -> ContextFull:
        parts = ", ".join(f"{kind} {size:,}" for kind, size in composition(self.view).items())
        if self.view.pins:
            cause += " (/unpin frees what pins take)"
        return ContextFull(
            f"{cause}: {parts} tokens, where {self.budget.limit:,} of the window's "
            f"{self.budget.window:,} are for input. Use a larger window or a lower "
            "maxOutputTokens, or start a new session with shorter instruction files or fewer tools."
        )
