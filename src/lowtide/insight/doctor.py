"""Symptoms in a report. A finding is a kind and figures; `describe` puts it into words."""

import re
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from statistics import median

from msgspec import Struct

from lowtide.core.figures import seconds
from lowtide.core.prices import Prices
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.report import Figures, Mark, Report, Step

Values = dict[str, str | float | None]

_JUMP, _JUMP_SHARE, _LOWERED_INLINE = 8_000, 0.25, 6_000
_LARGE_EXCESS = 10_000
_LARGE, _LARGE_STEPS, _COMPACTED = 100_000, 10, 40_000
_CARRIED = 30_000  # less old context than this is not worth a new session
_SMALL, _SLOW_SECONDS = 60_000, 15
_REREADS, _REREAD_STEPS = 3, 10
_COLD_MISSES, _COLD_STEPS = 3, 5
_CHURN_STEPS = 3
_IDLE_TOKENS = 50_000
_NOTICEABLE, _COSTLY = 0.03, 0.1  # of the bill
_SHOWN = 3
_TYPICAL = Prices(input=1, output=4, cache_read=0.1)  # only to rank, where prices are unknown
_TERMS = re.compile(r"[a-z_]{4,}|(?=([\u4e00-\u9fff]{2}))")
_FILES = re.compile(r"[\w-]+\.[A-Za-z]\w{0,4}\b")


class Evidence(Figures):
    kind: str
    step: int
    seq: int
    figures: Values


class Finding(Figures):
    """At stake are `tokens` and their `cost`, or `seconds`: this `share` of the session's."""

    kind: str
    evidence: list[Evidence]
    figures: Values = {}
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    share: float = 0.0


class Described(Figures):
    title: str
    stake: str
    evidence: list[str]
    advice: str


class _Waste(Struct):
    """Tokens that need not have been processed, or read from the cache."""

    fresh: int = 0
    cached: int = 0


def diagnose(report: Report) -> list[Finding]:
    """The largest stake comes first."""
    session = _Session(report)
    findings = [finding for check in _CHECKS if report.steps and (finding := check(session))]
    return sorted(findings, key=lambda finding: -finding.share)


def describe(finding: Finding, say: Phrasebook, harness: str = "lowtide") -> Described:
    advice = f"{finding.kind}-advice"
    # DSH has the same spill and compaction rows, but no planner, recall or pins.
    same = harness == "lowtide" or (harness == "dsh" and finding.kind in ("jump", "churn"))
    if not same and f"{advice}-other" in say:
        advice += "-other"
    stake = say("stake-share", share=finding.share)
    if finding.seconds is not None:
        stake = seconds(finding.seconds)
    elif finding.cost is not None:
        stake = say("stake-cost", cost=finding.cost)
    lines = [say("at-step", n=e.step, text=say(e.kind, **e.figures)) for e in finding.evidence]
    title = say(finding.kind, **finding.figures)
    return Described(title, stake, lines, say(advice, **finding.figures))


class _Session:
    def __init__(self, report: Report) -> None:
        self.report, self.steps = report, report.steps
        self.compactions = [mark for mark in report.events if mark.kind == "compaction"]
        folded = {mark.step for mark in self.compactions}
        # A stretch is the steps between two compactions, recorded or not.
        self.stretches: list[list[Step]] = []
        for step in report.steps:
            shrank = (step.growth or 0) < -step.context // 2
            if not self.stretches or step.number - 1 in folded or shrank:
                self.stretches.append([])
            self.stretches[-1].append(step)
        self._left = [left for run in self.stretches for left in range(len(run) - 1, -1, -1)]

    def left(self, step: Step) -> int:
        """How many later requests carried what this step added."""
        return self._left[step.number - 1]

    def finding(
        self, kind: str, cases: Sequence[tuple[_Waste, Evidence]], **figures: float
    ) -> Finding | None:
        """One finding for all the cases, with the costliest as its evidence."""
        if not cases:
            return None
        known, totals = self.report.prices, self.report.totals
        prices = known if known and known.miss else _TYPICAL

        def price(waste: _Waste) -> float:
            return (waste.fresh * (prices.miss - prices.hit) + waste.cached * prices.hit) / 1e6

        sent = sum(step.context for step in self.steps)
        whole = price(_Waste(sent - min(sent, totals.cache_read_tokens or 0), sent))
        whole += (totals.output_tokens or 0) * prices.output / 1e6
        cost = sum(price(waste) for waste, _ in cases)
        worst = sorted(cases, key=lambda case: -price(case[0]))[:_SHOWN]
        return Finding(
            kind,
            sorted((evidence for _, evidence in worst), key=lambda evidence: evidence.step),
            {"count": len(cases), **figures},
            tokens=sum(max(waste.fresh, waste.cached) for waste, _ in cases),
            cost=cost if prices is known else None,
            share=min(1.0, cost / whole) if whole else 0.0,
        )


def _at(step: Step, kind: str, **figures: str | float | None) -> Evidence:
    return Evidence(kind, step.number, step.seq, figures)


def _jump(session: _Session) -> Finding | None:
    cases = []
    for step in session.steps:
        added = sum(call.tokens or 0 for call in step.calls)
        if added < max(_JUMP, step.context * _JUMP_SHARE):
            continue
        call = max(step.calls, key=lambda call: call.tokens or 0)
        if (call.tokens or 0) >= _JUMP:
            kind, added = "jump-spilled" if call.spilled else "jump-evidence", call.tokens or 0
        elif added >= 2 * _JUMP:
            kind = "jump-batch"
        else:
            continue
        excess = added - _LOWERED_INLINE * (2 if kind == "jump-batch" else 1)
        about: Values = {"tool": call.tool, "subject": call.subject, "calls": len(step.calls)}
        waste = _Waste(excess, excess * max(1, session.left(step)))
        cases.append((waste, _at(step, kind, tokens=added, **about)))
    finding = session.finding("jump", cases)
    # A result within the default limit is ordinary, so it is worth a word only if it cost much.
    excessive = any(waste.fresh > _LARGE_EXCESS for waste, _ in cases)
    return finding if finding and (excessive or finding.share >= _NOTICEABLE) else None


def _climb(session: _Session) -> Finding | None:
    large = min(_LARGE, (session.report.window or 2 * _LARGE) * 0.85)
    compacted = min(_COMPACTED, int(large) // 2)
    cases, peak = [], 0
    for stretch in session.stretches:
        above = [step for step in stretch if step.context >= large]
        top = max(step.context for step in stretch)
        # A compaction that came in fair time has already mended it.
        if len(above) >= _LARGE_STEPS and (stretch is session.stretches[-1] or top >= 1.5 * large):
            waste = _Waste(cached=sum(step.context - compacted for step in above))
            figures = {"start": large, "peak": top, "steps": len(above)}
            cases.append((waste, _at(above[0], "climb-evidence", **figures)))
            peak = max(peak, top)
    return session.finding("climb", cases, peak=peak)


def _subject(session: _Session) -> Finding | None:
    """A turn after a finished one, whose files are all new and whose words nearly so."""
    turns, steps = session.report.turns, session.steps
    cases, counted = [], 0
    files, terms = set[str](), set[str]()
    for turn, end in zip(turns, accumulate(turn.totals.steps for turn in turns), strict=True):
        start = end - turn.totals.steps
        said = {found[1] or found[0] for found in _TERMS.finditer(turn.prompt.lower())}
        subjects = (call.subject for step in steps[start:end] for call in step.calls)
        touched = set(_FILES.findall(" ".join(subjects)))
        used = touched | set(_FILES.findall(turn.prompt))
        if (
            0 < start < end
            and not steps[start - 1].calls
            and (touched and files and not used & files)
            and (len(said) >= 4 and len(said & terms) < len(said) / 4)
            and (old := _history(steps[start])) >= _CARRIED
            and start >= counted
        ):
            first, carried = steps[start], session.left(steps[start]) + 1
            evidence = _at(
                first, "subject-evidence", turn=turn.number, tokens=old, prompt=turn.prompt
            )
            cases.append((_Waste(cached=old * carried), evidence))
            counted = start + carried
        files |= used
        terms |= said
    finding = session.finding("subject", cases)
    return finding if finding and finding.share >= _NOTICEABLE else None


def _history(step: Step) -> int:
    return step.context - step.parts.get("system", 0) - step.parts.get("tools", 0)


def _slow(session: _Session) -> Finding | None:
    def in_tools(step: Step) -> float:
        return step.tool_wall_seconds or step.tool_seconds or 0.0

    timed = [s for s in session.steps if s.context <= _SMALL and s.model_seconds is not None]
    spans = [(step.model_seconds or 0) + in_tools(step) for step in timed]
    if len(spans) < 2 or median(spans) < _SLOW_SECONDS:
        return None
    tools = sum(map(in_tools, timed))
    model = sum(spans) - tools
    if model >= tools:
        kind = "slow-model"
        evidence = [
            _at(
                *(step, "slow-model-evidence"),
                seconds=step.model_seconds,
                output=step.output_tokens,
                first=step.first_token_seconds,
            )
            for step in sorted(timed, key=lambda step: -(step.model_seconds or 0))[:_SHOWN]
        ]
    else:
        kind = "slow-tools"
        uses = [(step, call) for step in timed for call in step.calls]
        evidence = [
            _at(step, "slow-tools-evidence", tool=c.tool, subject=c.subject, seconds=c.seconds)
            for step, c in sorted(uses, key=lambda use: -(use[1].seconds or 0))[:_SHOWN]
        ]
    stake, wall = max(model, tools), session.report.totals.wall_seconds or 0
    figures: Values = {"model": model, "tools": tools}
    return Finding(kind, evidence, figures, seconds=stake, share=stake / max(wall, model + tools))


def _lost(session: _Session) -> Finding | None:
    cases = []
    for stretch in session.stretches[1:]:
        again = [
            (
                _Waste(call.tokens or 0, step.context),
                _at(step, "lost-evidence", tool=call.tool, subject=call.subject, after=after),
            )
            for step in stretch[:_REREAD_STEPS]
            for call in step.calls
            if (call.reread or call.tool == "recall") and (after := stretch[0].number - 1)
        ]
        cases += again if len(again) >= _REREADS else []
    return session.finding("lost", cases)


def _cold(session: _Session) -> Finding | None:
    """Misses that nothing explains, close together or costly. Any provider drops the odd entry."""
    missed = [(s, s.miss.tokens) for s in session.steps if s.miss and s.miss.cause == "prefix"]
    runs = zip(missed, missed[_COLD_MISSES - 1 :], strict=False)
    starts = [a.number for (a, _), (b, _) in runs if b.number - a.number < _COLD_STEPS]
    cases = [
        (_Waste(lost), _at(step, "prefix-evidence", rate=step.hit_rate, tokens=lost))
        for step, lost in missed
    ]
    after = starts and any(0 < starts[0] - m.step <= _COLD_MISSES for m in session.compactions)
    finding = session.finding("cold" if after else "prefix", cases)
    costly = finding and len(cases) >= _COLD_MISSES and finding.share >= _COSTLY
    return finding if starts or costly else None


def _churn(session: _Session) -> Finding | None:
    def case(earlier: Mark, later: Mark) -> tuple[_Waste, Evidence]:
        figures: Values = {"after": earlier.step, "freed": later.freed}
        following = session.steps[min(later.step, len(session.steps) - 1)]
        return _Waste(following.context), Evidence("churn-evidence", later.step, later.seq, figures)

    # An edited summary and a handoff are checkpoints too, but nothing was summarised twice.
    folds = [mark for mark in session.compactions if mark.reason not in ("edited", "handoff")]
    undone = [mark.seq for mark in session.report.events if mark.kind == "undo"]
    close = [
        case(a, b)
        for a, b in pairwise(folds)
        if b.step - a.step <= _CHURN_STEPS and not any(a.seq < seq < b.seq for seq in undone)
    ]
    return session.finding("churn", close)


def _idle(session: _Session) -> Finding | None:
    cases = [
        (_Waste(miss.tokens), _at(step, "idle-evidence", pause=step.pause, tokens=miss.tokens))
        for step in session.steps
        if (miss := step.miss) and miss.cause == "idle" and miss.tokens >= _IDLE_TOKENS
    ]
    finding = session.finding("idle", cases)
    return finding if finding and finding.share >= _COSTLY else None


_CHECKS: Sequence[Callable[[_Session], Finding | None]] = (
    *(_jump, _climb, _subject, _slow),
    *(_lost, _cold, _churn, _idle),
)
