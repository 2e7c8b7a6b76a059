"""The one computation behind every view of a session: a fold from events to a `Report`."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, structs

from lowtide.context.view import View, kinds
from lowtide.core import calls
from lowtide.core.events import (
    Attempt,
    Call,
    Checkpoint,
    Header,
    Item,
    Logged,
    Note,
    Reply,
    Result,
    Rewrite,
    Route,
    TurnEnd,
    Undo,
    User,
)
from lowtide.core.prices import Usage
from lowtide.core.text import inert, one_line
from lowtide.insight.report import (
    Cause,
    Mark,
    MarkKind,
    Miss,
    MissTotal,
    Report,
    Step,
    ToolUse,
    Totals,
    Turn,
    plus,
)

_LEAST_MISS = 1024  # caches store whole blocks, so a few tokens always fall short
_SHORTEST_TTL = 300  # assumed where the model's is unknown
READS = re.compile(r"(?i:read|read_file|view)$")
_SHELL_READS = re.compile(r"(?:cat|nl|head|sed -n) [^<>]*$")


class _Pace(Struct):
    """The sums behind the two averages of a `Totals`."""

    waits: int = 0
    waited: float = 0.0
    written: int = 0
    writing: float = 0.0

    def add(self, step: Step, totals: Totals) -> None:
        if step.first_token_seconds is not None:
            self.waits += 1
            self.waited += step.first_token_seconds
            totals.first_token_seconds = self.waited / self.waits
        if step.tokens_per_second and step.output_tokens:
            self.written += step.output_tokens
            self.writing += step.output_tokens / step.tokens_per_second
            totals.tokens_per_second = self.written / self.writing


class Stats:
    """Feed it events with `add`, and call `report` at any moment.

    It keeps sizes and no content, so memory grows with the steps and not with the log.
    """

    def __init__(self, events: Iterable[Logged] = ()) -> None:
        self._report, self._view = Report(), View()
        self._kinds: dict[int, dict[str, int]] = {}  # of each reply in the context
        self._held: Counter[str] = Counter()  # estimated tokens in the context, by kind
        self._open: dict[str, ToolUse] = {}
        self._reading: dict[str, str] = {}  # call -> what it reads
        self._read: dict[str, int] = {}  # what was read -> its latest result
        self._folded = 0  # results up to this one have left the context
        self._rewritten = False  # since the last step
        self._summary_cost: float | None = None
        self._last: float | None = None  # the latest moment of the current turn
        self._paces = (_Pace(), _Pace())  # the session's and the turn's
        for event in events:
            self.add(event)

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
                    self._enter(event, Note(".", event.tokens, seq=event.seq))
            case Rewrite() | Checkpoint() | Undo():
                self._rewrite(event)
            case Attempt():
                self._attempt(event)
            case TurnEnd():
                self._tick(event)
                self._last = None
            case Header():
                report.id, report.cwd, report.harness = event.id, event.cwd, event.harness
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
        self._report.context = self._view.count
        parts = self._parts(self._view.count)
        self._report.composition = dict(sorted(parts.items(), key=lambda part: -part[1]))
        return self._report

    def _user(self, user: User) -> None:
        turns = self._report.turns
        if not turns or turns[-1].totals.steps or self._last is None:
            self._begin(user, _line(user.text, 240))
        self._enter(user, User("", user.tokens, seq=user.seq))
        if user.spill:
            self._mark(user, "spill", freed=self._view.scaled(user.spill.tokens - user.tokens))

    def _begin(self, event: Logged, prompt: str) -> None:
        turns = self._report.turns
        turns.append(Turn(event.seq, len(turns) + 1, prompt, event.time or None))
        self._paces, self._last = (self._paces[0], _Pace()), event.time

    def _reply(self, reply: Reply) -> None:
        report, view = self._report, self._view
        if not report.turns:
            self._begin(reply, "")
        turn, previous = report.turns[-1], report.steps[-1] if report.steps else None
        usage = reply.usage if reply.usage and reply.usage.input else None
        context = usage.input if usage else view.count
        parts: dict[str, int] = {}
        for kind, size in self._parts(context).items():
            kind = "results" if kind.startswith("results") else kind
            parts[kind] = parts.get(kind, 0) + size
        self._open, self._reading = {}, {}
        step = Step(
            *(reply.seq, len(report.steps) + 1, turn.number, reply.time or None),
            model=reply.model or None,
            context=context,
            growth=context - previous.context if previous else None,
            trigger=report.trigger,
            parts=parts,
            calls=[self._call(call) for call in reply.calls],
            cost=reply.cost,
            first_token_seconds=reply.first_token,
            model_seconds=reply.seconds,
            wall_seconds=reply.seconds,
        )
        if previous and previous.time and reply.time:
            step.pause = max(0.0, reply.time - (reply.seconds or 0) - previous.time)
        if usage:
            self._meter(step, usage, previous)
            if previous and previous.input_tokens and not self._rewritten:
                _hold_to(previous.calls, step.growth or 0)
        report.steps.append(step)
        if reply.model and reply.model not in report.models:
            report.models.append(reply.model)
        turn.context, turn.growth = context, turn.growth + (step.growth or 0)
        for totals, pace in zip(self._totals, self._paces, strict=True):
            totals.steps += 1
            totals.calls += len(reply.calls)
            totals.peak_context = max(totals.peak_context, context)
            totals.unmetered_steps += usage is None
            totals.unpriced_steps += reply.cost is None
            totals.pay(reply.usage, reply.cost, reply.seconds)
            pace.add(step, totals)
        step.spent = report.totals.cost
        self._rewritten, self._summary_cost = False, None
        self._enter(reply, Reply(usage=usage, tokens=reply.tokens, seq=reply.seq))
        self._tick(reply)

    def _meter(self, step: Step, usage: Usage, previous: Step | None) -> None:
        step.input_tokens, step.output_tokens = usage.input, usage.output
        step.cache_read_tokens = usage.cache_read
        writing = (step.model_seconds or 0) - (step.first_token_seconds or 0)
        if writing >= 0.01:  # less is one burst, whose speed says nothing
            step.tokens_per_second = usage.output / writing
        if usage.cache_read is None:
            return
        step.hit_rate = usage.cache_read / usage.input
        if previous is None or previous.input_tokens is None:
            return
        expected = min(previous.input_tokens, usage.input)
        if (lost := expected - usage.cache_read) <= max(_LEAST_MISS, expected // 10):
            return
        cost = None
        if prices := self._report.prices:
            cost = lost * (prices.miss - prices.hit) * prices.factors(usage.input)[0] / 1e6
        step.miss = Miss(self._cause(step, previous), lost, cost)
        total = self._report.misses.setdefault(step.miss.cause, MissTotal())
        total.count, total.tokens = total.count + 1, total.tokens + lost
        total.cost = plus(total.cost, cost)

    def _cause(self, step: Step, previous: Step) -> Cause:
        route = self._view.route
        if step.model != previous.model:
            return "switch"
        if (step.pause or 0) > ((route and route.cache_ttl) or _SHORTEST_TTL):
            return "idle"
        # Some logs do not record their rewrites, but nothing else makes a context shrink so.
        return "rewrite" if self._rewritten or step.context < 0.8 * previous.context else "prefix"

    def _call(self, call: Call) -> ToolUse:
        subject = inert(calls.subject(call, 160))
        use = self._open[call.id] = ToolUse(call.name, subject)
        if READS.match(call.name) or _SHELL_READS.match(subject):
            self._reading[call.id] = subject
            use.reread = 0 < self._read.get(subject, 0) <= self._folded
        return use

    def _result(self, result: Result) -> None:
        view, use = self._view, self._open.pop(result.call, None)
        self._enter(result, Result("", result.tool, "", result.tokens, seq=result.seq))
        self._tick(result)
        if read := self._reading.get(result.call):
            self._read[read] = result.seq
        if result.spill:
            detail = f"{use.tool} {use.subject}" if use else result.tool
            freed = max(0, view.scaled(result.spill.tokens - result.tokens))
            self._mark(result, "spill", detail, freed)
        if use is None:
            return
        use.tokens, use.seconds = view.scaled(result.tokens), result.seconds
        use.error, use.spilled = result.error, result.spill is not None
        step = self._report.steps[-1]
        step.tool_seconds = plus(step.tool_seconds, result.seconds)
        if step.time and result.time:
            step.tool_wall_seconds = max(0.0, result.time - step.time)
            step.wall_seconds = plus(step.model_seconds, step.tool_wall_seconds)
        for totals in self._totals:
            totals.tool_seconds = plus(totals.tool_seconds, result.seconds)

    def _rewrite(self, event: Rewrite | Checkpoint | Undo) -> None:
        view, before = self._view, self._view.size
        if isinstance(event, Undo):
            self._kinds |= {i.seq: kinds(i) for i in event.items if isinstance(i, Reply)}
        elif isinstance(event, Rewrite):
            event = structs.replace(event, edits=[structs.replace(e, text="") for e in event.edits])
        view.apply(event)
        self._kinds = {i.seq: self._kinds[i.seq] for i in view.items if isinstance(i, Reply)}
        self._held = Counter()
        for item in view.items:
            self._held.update(self._kinds.get(item.seq) or kinds(item))
        self._rewritten = True
        self._folded = view.checkpoint.through if view.checkpoint else 0
        freed = view.scaled(before - view.size)
        if isinstance(event, Checkpoint):
            mark = self._mark(event, "compaction", event.why or event.reason, freed)
            mark.reason = event.reason
            mark.summary_tokens, mark.seconds = view.scaled(event.tokens), event.seconds
            mark.cost, self._summary_cost = self._summary_cost, None
            for totals in self._totals:
                totals.compactions += 1
        elif isinstance(event, Rewrite):
            self._mark(event, "clear" if event.stage == "micro" else event.stage, freed=freed)
        else:
            self._mark(event, "undo", freed=freed)

    def _attempt(self, attempt: Attempt) -> None:
        # A subagent's time is already that of the tool call that ran it.
        seconds = None if attempt.purpose == "subagent" else attempt.seconds
        for totals in self._totals:
            totals.pay(attempt.usage, attempt.cost, seconds)
        if attempt.purpose == "summary":
            self._summary_cost = plus(self._summary_cost, attempt.cost)
        if attempt.error:
            self._mark(attempt, "failure", attempt.error).seconds = attempt.seconds

    def _enter(self, item: Item, hollow: Item) -> None:
        """Count `item`, and give the view its twin without the content."""
        sizes = kinds(item)
        if isinstance(item, Reply):
            self._kinds[item.seq] = sizes
        for kind, size in sizes.items():
            self._held[kind] += size
        self._view.apply(hollow)

    def _parts(self, context: int) -> dict[str, int]:
        """`View.composition` from running sums, since a walk of the items each step is O(n²)."""
        envelope, size = self._view.envelope, self._view.size
        held = {"system": envelope.system_tokens, "tools": envelope.tool_tokens, **self._held}
        return {kind: round(part * context / size) for kind, part in held.items() if part}

    def _tick(self, event: Logged) -> None:
        if event.time and self._last and event.time >= self._last:
            for totals in self._totals:
                totals.wall_seconds = plus(totals.wall_seconds, event.time - self._last)
        self._last = max(event.time, self._last or 0)

    def _mark(
        self, event: Logged, kind: MarkKind, detail: str = "", freed: int | None = None
    ) -> Mark:
        report = self._report
        mark = Mark(event.seq, kind, len(report.steps), len(report.turns), _line(detail), freed)
        report.events.append(mark)
        return mark

    @property
    def _totals(self) -> list[Totals]:
        return [self._report.totals, *(turn.totals for turn in self._report.turns[-1:])]


def _hold_to(uses: list[ToolUse], growth: int) -> None:
    """Results cannot have added more than the provider says that the context grew."""
    if 0 < growth < (estimated := sum(use.tokens or 0 for use in uses)):
        for use in uses:
            use.tokens = use.tokens and use.tokens * growth // estimated


def _line(text: str, width: int = 160) -> str:
    return one_line(inert(text[: width * 8]), width)
