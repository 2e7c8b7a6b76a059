"""Symptoms in a report. A finding is a kind and figures; `describe` puts it into words."""

from lowtide.core.figures import seconds
from lowtide.insight.doctor import delays, growth, money
from lowtide.insight.doctor.finding import Examined, Finding
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.report import Figures, Report

__all__ = ["Described", "Finding", "describe", "diagnose"]

_CHECKS = (
    growth.jump,
    growth.climb,
    growth.new_subject,
    growth.lost_detail,
    growth.churn,
    money.changed_prefix,
    money.expiry,
    money.switches,
    money.rewrites,
    money.subagents,
    delays.slow_steps,
    delays.long_calls,
    delays.retries,
    delays.summaries,
)


class Described(Figures):
    title: str
    stake: str
    evidence: list[str]
    advice: str


def diagnose(report: Report) -> list[Finding]:
    """The largest stake comes first."""
    if not report.steps:
        return []
    session = Examined(report)
    found = {finding.kind: finding for check in _CHECKS if (finding := check(session))}
    usual, longest = found.get("slow-tools"), found.get("long-call")
    if usual and longest:  # they name the same calls
        few = len(longest.evidence) < len(usual.evidence) or longest.share > usual.share
        del found["slow-tools" if few else "long-call"]
    return sorted(found.values(), key=lambda finding: -finding.share)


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
    return Described(
        title=say(finding.kind, **finding.figures),
        stake=stake,
        evidence=lines,
        advice=say(advice, **finding.figures),
    )
