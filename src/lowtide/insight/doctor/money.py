"""Checks of the bill: cache misses by their cause, and subagents."""

from lowtide.insight.doctor.finding import (
    COSTLY,
    SHOWN,
    Examined,
    Finding,
    Values,
    Waste,
    at_step,
)
from lowtide.insight.report import Cause

_COLD_MISSES, _COLD_STEPS = 3, 5
_DOMINANT = 0.3  # of the bill, for what is ordinary in smaller measure


def changed_prefix(session: Examined) -> Finding | None:
    """Misses that nothing explains, close together or costly. Any provider drops the odd entry."""
    cases = _misses(session, "prefix")
    numbers = [case.evidence.step for case in cases]
    runs = zip(numbers, numbers[_COLD_MISSES - 1 :], strict=False)
    starts = [first for first, last in runs if last - first < _COLD_STEPS]
    after = starts and any(0 < starts[0] - m.step <= _COLD_MISSES for m in session.compactions)
    finding = session.wasted("cold" if after else "prefix", cases)
    return finding if starts else _at_least(COSTLY, finding)


def expiry(session: Examined) -> Finding | None:
    return _at_least(COSTLY, session.wasted("idle", _misses(session, "idle")))


def switches(session: Examined) -> Finding | None:
    return _at_least(COSTLY, session.wasted("switch", _misses(session, "switch")))


def rewrites(session: Examined) -> Finding | None:
    return _at_least(_DOMINANT, session.wasted("rewrite", _misses(session, "rewrite")))


def subagents(session: Examined) -> Finding | None:
    spent = next((share for share in session.report.money if share.kind == "subagents"), None)
    if spent is None or spent.share < _DOMINANT:
        return None
    cases = []
    for step in session.steps:
        named = [(call.cost, call.name) for call in step.calls if call.cost]
        if step.subagent_cost:
            cases += [(*case, step) for case in named or [(step.subagent_cost, "subagent")]]
    evidence = [
        at_step(step, "subagents-evidence", call=call, cost=cost)
        for cost, call, step in sorted(cases, key=lambda case: -case[0])[:SHOWN]
    ]
    figures: Values = {"count": len(cases), "share": spent.share}
    return Finding("subagents", evidence, figures, cost=spent.amount, share=spent.share)


def _misses(session: Examined, cause: Cause) -> list[Waste]:
    return [
        Waste(
            at_step(
                step,
                f"{cause}-evidence",
                tokens=miss.tokens,
                rate=step.hit_rate,
                pause=step.pause,
                model=step.model,
            ),
            fresh=miss.tokens,
            cost=miss.cost,
        )
        for step in session.steps
        if (miss := step.miss) and miss.cause == cause
    ]


def _at_least(share: float, finding: Finding | None) -> Finding | None:
    return finding if finding and finding.share >= share else None
