"""The one computation behind every view of a session: from its events to a `Report`."""

from collections.abc import Iterable

from lowtide.core import calls
from lowtide.core.effects import Effect
from lowtide.core.events import (
    Attempt,
    Call,
    Checkpoint,
    Continued,
    Header,
    Logged,
    Note,
    Reply,
    Result,
    Rewind,
    Rewrite,
    Route,
    TurnEnd,
    Undo,
    User,
)
from lowtide.core.text import inert, one_line
from lowtide.core.tokens import estimate
from lowtide.insight.baseline import Baseline
from lowtide.insight.contents import Contents, Revision
from lowtide.insight.misses import MissFinder, started
from lowtide.insight.report import (
    Mark,
    MarkKind,
    MissTotal,
    Pace,
    Report,
    Step,
    ToolUse,
    Totals,
    Turn,
    plus,
)
from lowtide.insight.shares import Tally, cost_by_use

_DELEGATING = ("subagent", "task", "agent")  # tools, for a log that does not name the call
_SHORTEST_APPROVAL = 1  # second
_SHORTEST_BURST = 0.01  # seconds; the speed of a quicker reply says nothing


class Stats:
    """Feed it events with `add`, and call `report` at any moment.

    It keeps sizes and no content, so memory grows with the steps and not with the log.
    """

    def __init__(self, events: Iterable[Logged] = ()) -> None:
        self._report, self._contents = Report(), Contents()
        self._view = self._contents.view
        self._misses, self._baseline = MissFinder(), Baseline()
        self._money, self._time = Tally(), Tally()
        self._paces = (Pace(), Pace())  # the session's and the turn's
        self._calls: dict[str, tuple[Step, ToolUse]] = {}  # by id
        self._tries: list[Attempt] = []  # that failed on the way to the next step
        self._waited: float | None = None  # for retries and summaries, since the last step
        self._renewals = 0  # since the last step
        self._summary_cost: float | None = None  # since the last checkpoint
        self._last: float | None = None  # the latest moment of the current turn
        for event in events:
            self.add(event)

    @property
    def latest(self) -> Step:
        return self._report.steps[-1]

    def effect(self, call: Call) -> Effect:
        return self._view.effect(call)

    def add(self, event: Logged) -> None:
        report = self._report
        match event:
            case Reply():
                self._reply(event)
            case Result():
                self._result(event)
            case User():
                self._user(event)
            case Note():
                if event.shown and event.text:
                    self._contents.enter(event)
            case Rewrite() | Checkpoint() | Undo() | Rewind():
                self._revision(event)
            case Attempt():
                self._attempt(event)
            case Continued():
                self._last = event.time
            case TurnEnd():
                if event.cause != "crashed":  # which is logged at the next start
                    self._tick(event)
                self._last, self._waited, self._tries = None, None, []
            case Header():
                report.id, report.cwd, report.harness = event.id, event.cwd, event.harness
                self._view.apply(event)
            case Route():
                report.window, report.trigger = event.window, event.trigger
                report.prices = event.prices
                self._view.apply(event)
            case _:
                self._view.apply(event)
        if event.time:
            report.started = min(report.started or event.time, event.time)
            report.ended = max(report.ended or 0, event.time)

    def report(self) -> Report:
        """The session so far. It is the same object each time, and later events change it."""
        report, parts = self._report, self._contents.parts(self._view.count)
        report.context = self._view.count
        report.composition = dict(sorted(parts.items(), key=lambda part: -part[1]))
        report.money, report.time = self._money.ranked(), self._time.ranked()
        report.totals.saved = self._baseline.saved
        return report

    def _user(self, user: User) -> None:
        turns = self._report.turns
        if not turns or self._last is None or (turns[-1].totals.steps and not user.steers):
            self._begin(user, _line(user.text, 240))
        self._contents.enter(user)
        if user.spill:
            self._mark(user, "spill", freed=self._view.scaled(user.spill.tokens - user.tokens))

    def _begin(self, event: Logged, prompt: str) -> None:
        turns = self._report.turns
        turns.append(Turn(event.seq, len(turns) + 1, prompt, event.time or None))
        self._paces, self._last = (self._paces[0], Pace()), event.time

    def _reply(self, reply: Reply) -> None:
        report = self._report
        if not report.turns:
            self._begin(reply, "")
        previous = report.steps[-1] if report.steps else None
        step = self._step(reply, previous)
        self._clock(step, reply, previous)
        if previous and previous.input_tokens and step.input_tokens and not self._misses.revised:
            _hold_to(previous.calls, step.growth or 0)
        step.miss = self._misses.step(reply, step, previous, self._view.route)
        self._baseline.step(reply, step, self._view.route)
        report.steps.append(step)
        self._count(step, reply)
        self._contents.enter(reply)
        self._tick(reply)

    def _step(self, reply: Reply, previous: Step | None) -> Step:
        usage = reply.usage if reply.usage and reply.usage.input else None
        context = usage.input if usage else self._view.count
        step = Step(
            seq=reply.seq,
            number=len(self._report.steps) + 1,
            turn=len(self._report.turns),
            time=reply.time or None,
            model=reply.model or None,
            context=context,
            growth=context - previous.context if previous else None,
            trigger=self._report.trigger,
            parts=self._contents.layers(context),
            calls=[],
            cost=reply.cost,
            renewals=self._renewals,
        )
        self._renewals = 0
        step.calls = [self._call(step, call) for call in reply.calls]
        if usage:
            step.input_tokens, step.output_tokens = usage.input, usage.output
            step.cache_read_tokens = usage.cache_read
            if usage.cache_read is not None:
                step.hit_rate = usage.cache_read / usage.input
        return step

    def _clock(self, step: Step, reply: Reply, previous: Step | None) -> None:
        step.first_token_seconds, step.model_seconds = reply.first_token, reply.seconds
        if any(failed.seconds is None and failed.time > started(reply) for failed in self._tries):
            # Format 1 timed the tries, their waits and the reply as one.
            step.model_seconds = None
            self._wait("retries", reply.seconds, reply)
        writing = (step.model_seconds or 0) - (step.first_token_seconds or 0)
        if step.output_tokens is not None and writing >= _SHORTEST_BURST and credible(reply):
            step.tokens_per_second = step.output_tokens / writing
        step.wait_seconds, self._waited, self._tries = self._waited, None, []
        step.wall_seconds = plus(step.model_seconds, step.wait_seconds)
        if previous and previous.time and reply.time:
            step.pause = max(0.0, started(reply) - previous.time)

    def _count(self, step: Step, reply: Reply) -> None:
        report, turn = self._report, self._report.turns[-1]
        if reply.model and reply.model not in report.models:
            report.models.append(reply.model)
        turn.context, turn.growth = step.context, turn.growth + (step.growth or 0)
        for totals, pace in zip(self._totals, self._paces, strict=True):
            totals.add_step(step)
            totals.pay(reply.usage, reply.cost)
            pace.add(step, totals)
        if not credible(reply):
            report.undercounted_steps += 1
        step.spent = report.totals.cost
        if step.miss:
            report.misses.setdefault(step.miss.cause, MissTotal()).add(step.miss)
        for kind, cost in cost_by_use(step, reply.usage, report.prices).items():
            self._money.book(kind, cost, step.number, step.seq)
        self._time.book("model", step.model_seconds, step.number, step.seq)

    def _call(self, step: Step, call: Call) -> ToolUse:
        use = ToolUse(call.name, inert(calls.subject(call, 160)))
        use.reread = self._view.rereads.call(self._view.effect(call), step.seq)
        self._calls[call.id] = (step, use)
        return use

    def _result(self, result: Result) -> None:
        view = self._view
        step, use = self._calls.get(result.call, (None, None))
        self._contents.enter(result)
        # lowtide times each call that it sees end. Any other may be closed a night after a crash.
        timed = self._report.harness != "lowtide" or result.seconds is not None or not result.error
        if timed:
            self._tick(result)
        else:
            self._last = result.time
        if result.spill:
            freed = max(0, view.scaled(result.spill.tokens - result.tokens))
            self._mark(result, "spill", use.name if use else result.tool, freed)
        if step is None or use is None or use.seq:
            return
        use.seq, use.tokens, use.seconds = result.seq, view.scaled(result.tokens), result.seconds
        use.error, use.spilled = result.error, result.spill is not None
        before = step.in_tools
        step.tool_seconds = plus(step.tool_seconds, result.seconds)
        if timed and step.time and result.time:
            self._clock_calls(step, max(0.0, result.time - step.time))
        self._time.add("tools", step.in_tools - before)
        self._time.offer("tools", result.seconds, step.number, result.seq, use.name)
        for totals in self._totals:
            totals.tool_seconds = plus(totals.tool_seconds, result.seconds)

    def _clock_calls(self, step: Step, elapsed: float) -> None:
        """lowtide's own times leave out the wait for an approval, so what remains is that."""
        step.wall_seconds = plus(plus(step.model_seconds, step.wait_seconds), elapsed)
        step.tool_wall_seconds = elapsed
        if self._report.harness != "lowtide" or step.tool_seconds is None:
            return
        if (held := elapsed - step.tool_seconds) >= _SHORTEST_APPROVAL:
            step.tool_wall_seconds = step.tool_seconds
            if all(use.seq for use in step.calls):
                self._time.book("approvals", held, step.number, step.seq)

    def _revision(self, event: Revision) -> None:
        freed, self._misses.revised = self._contents.revise(event), True
        match event:
            case Checkpoint():
                self._checkpoint(event, freed)
            case Rewrite():
                self._mark(event, "clear" if event.stage == "micro" else event.stage, freed=freed)
            case Undo():
                self._mark(event, "undo", freed=freed)
            case Rewind():
                self._mark(event, "rewind", freed=freed)

    def _checkpoint(self, checkpoint: Checkpoint, freed: int) -> None:
        mark = self._mark(checkpoint, "compaction", checkpoint.why or checkpoint.reason, freed)
        mark.reason, mark.summary_tokens = checkpoint.reason, self._view.scaled(checkpoint.tokens)
        in_foreground = checkpoint.replaces is not None  # as every summary of format 1 was
        mark.seconds = checkpoint.seconds
        mark.wait_seconds = checkpoint.seconds if in_foreground else checkpoint.waited
        mark.cost, self._summary_cost = self._summary_cost, None
        self._money.offer("summaries", mark.cost, mark.step, mark.seq)
        if self._last is not None:  # between turns, nothing is held up
            self._wait("summaries", mark.wait_seconds, checkpoint)
        for totals in self._totals:
            totals.compactions += 1

    def _attempt(self, attempt: Attempt) -> None:
        """Only a step's own tries take time: the other requests run beside something else."""
        steps = len(self._report.steps)
        self._baseline.attempt(attempt)
        for totals in self._totals:
            totals.pay(attempt.usage, attempt.cost)
        match attempt.purpose:
            case "step":
                self._tries.append(attempt)
                self._wait("retries", plus(attempt.seconds, attempt.wait), attempt)
                self._money.book("failures", attempt.cost, steps + 1, attempt.seq)
            case "summary":
                self._summary_cost = plus(self._summary_cost, attempt.cost)
                self._money.add("summaries", attempt.cost)
            case "subagent":
                self._subagent(attempt)
            case "keep-warm":
                self._renewal(attempt)
            case "aside":
                self._money.book("asides", attempt.cost, steps, attempt.seq, attempt.model)
        if attempt.error:
            mark = self._mark(attempt, "failure", attempt.error)
            mark.seconds, mark.wait_seconds = attempt.seconds, attempt.wait

    def _subagent(self, attempt: Attempt) -> None:
        self._money.add("subagents", attempt.cost)
        step, use = self._calls.get(attempt.call or "", (None, None))
        if step is None and self._report.steps:
            step = self.latest
            uses = [use for use in step.calls if use.tool.lower() in _DELEGATING]
            use = next((use for use in uses if not use.seq), uses[-1] if uses else None)
        if step is None:
            return
        step.subagent_cost = plus(step.subagent_cost, attempt.cost)
        self.latest.spent = self._report.totals.cost
        if use:
            use.cost = plus(use.cost, attempt.cost)
            self._money.offer("subagents", use.cost, step.number, step.seq, use.name)

    def _renewal(self, attempt: Attempt) -> None:
        """The renewals of one pause share a row."""
        self._misses.renewed(attempt)
        marks, self._renewals = self._report.events, self._renewals + 1
        if not (self._renewals > 1 and marks[-1].kind == "renewal"):
            self._mark(attempt, "renewal")
        mark = marks[-1]
        mark.count, mark.cost = (mark.count or 0) + 1, plus(mark.cost, attempt.cost)
        self._money.add("renewals", attempt.cost)
        self._money.offer("renewals", mark.cost, mark.step, mark.seq)
        for totals in self._totals:
            totals.renewals += 1

    def _wait(self, kind: str, seconds: float | None, event: Logged) -> None:
        """The next step was held up."""
        if not seconds:
            return
        self._waited = plus(self._waited, seconds)
        self._time.book(kind, seconds, len(self._report.steps) + 1, event.seq)
        for totals in self._totals:
            totals.wait_seconds = plus(totals.wait_seconds, seconds)

    def _tick(self, event: Logged) -> None:
        if event.time and self._last and event.time >= self._last:
            for totals in self._totals:
                totals.wall_seconds = plus(totals.wall_seconds, event.time - self._last)
        self._last = max(event.time, self._last or 0)

    def _mark(
        self, event: Logged, kind: MarkKind, detail: str = "", freed: int | None = None
    ) -> Mark:
        report = self._report
        mark = Mark(
            seq=event.seq,
            kind=kind,
            step=len(report.steps),
            turn=len(report.turns),
            detail=_line(detail),
            freed=freed,
        )
        report.events.append(mark)
        return mark

    @property
    def _totals(self) -> list[Totals]:
        return [self._report.totals, *(turn.totals for turn in self._report.turns[-1:])]


def credible(reply: Reply) -> bool:
    """Whether its output count can be true. Some logs keep the count from a stream's start."""
    if reply.usage is None or reply.tokens < 5 * reply.usage.output + 40:
        return True
    return reply.tokens - estimate(reply.reasoning or "") < 5 * reply.usage.output + 40


def _hold_to(uses: list[ToolUse], growth: int) -> None:
    """Results cannot have added more than the provider says that the context grew."""
    if 0 < growth < (estimated := sum(use.tokens or 0 for use in uses)):
        for use in uses:
            use.tokens = use.tokens and use.tokens * growth // estimated


def _line(text: str, width: int = 160) -> str:
    return one_line(inert(text[: width * 8]), width)
