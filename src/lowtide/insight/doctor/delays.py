"""Checks of the time: a slow model, slow or long calls, and waiting."""

from statistics import median

from lowtide.insight.doctor.finding import Evidence, Examined, Finding, Values, at_call, at_step
from lowtide.insight.report import MarkKind

_SMALL, _SLOW_SECONDS = 60_000, 15
_LONG_CALL, _VERY_LONG = 20, 600  # seconds; the second is worth a word in any session
_MUCH = 0.2  # of the session's time


def slow_steps(session: Examined) -> Finding | None:
    """The usual step is slow, though its context is small."""
    timed = [s for s in session.steps if s.context <= _SMALL and s.model_seconds is not None]
    spans = [(step.model_seconds or 0) + step.in_tools for step in timed]
    if len(spans) < 2 or median(spans) < _SLOW_SECONDS:
        return None
    tools = sum(step.in_tools for step in timed)
    model = sum(spans) - tools
    if model >= tools:
        replies = [
            (
                step.model_seconds or 0,
                at_step(
                    step,
                    "slow-model-evidence",
                    seconds=step.model_seconds,
                    output=step.output_tokens,
                    first=step.first_token_seconds,
                ),
            )
            for step in timed
        ]
        return session.delayed("slow-model", replies, model=model, tools=tools)
    calls = [
        (call.seconds or 0, at_call(step, call, "call-evidence", seconds=call.seconds))
        for step in timed
        for call in step.calls
    ]
    return session.delayed("slow-tools", calls, model=model, tools=tools)


def long_calls(session: Examined) -> Finding | None:
    """One call took much of the session, or a very long time."""
    least = min(_VERY_LONG, max(_LONG_CALL, session.seconds * _MUCH))
    slowest = (
        (step, max(step.calls, key=lambda call: call.seconds or 0))
        for step in session.steps
        if step.calls
    )
    cases = [
        (call.seconds, at_call(step, call, "call-evidence", seconds=call.seconds))
        for step, call in slowest  # the others of its step may have run beside it
        if call.seconds and call.seconds >= least
    ]
    return session.delayed("long-call", cases)


def retries(session: Examined) -> Finding | None:
    return _waits(session, "retries", "failure", least=1)


def summaries(session: Examined) -> Finding | None:
    return _waits(session, "summaries", "compaction", least=_LONG_CALL)


def _waits(session: Examined, kind: str, marked: MarkKind, least: float) -> Finding | None:
    waited = next((share for share in session.report.time if share.kind == kind), None)
    if waited is None or waited.amount < least:
        return None
    if waited.share < _MUCH and waited.amount < _VERY_LONG:
        return None
    cases = []
    for mark in session.report.events:
        if mark.kind == marked:
            following = session.steps[min(mark.step, len(session.steps) - 1)]
            seconds = following.wait_seconds if mark.wait_seconds is None else mark.wait_seconds
            figures: Values = {"seconds": seconds, "detail": mark.detail}
            evidence = Evidence("wait-evidence", following.number, mark.seq, figures)
            cases.append((seconds or 0, evidence))
    finding = session.delayed(kind, cases) or Finding(kind, [], {"count": len(cases)})
    finding.seconds, finding.share = waited.amount, waited.share
    return finding
