"""Checks of what the context held: too much, the wrong things, or too little."""

import re
from collections.abc import Iterable
from itertools import accumulate, pairwise

from lowtide.insight.doctor.finding import (
    NOTICEABLE,
    Evidence,
    Examined,
    Finding,
    Values,
    Waste,
    at_call,
    at_step,
)
from lowtide.insight.report import Mark, Step

_JUMP, _JUMP_SHARE, _LOWERED_INLINE = 8_000, 0.25, 6_000
_LARGE_EXCESS = 10_000
_LARGE, _LARGE_STEPS, _COMPACTED = 100_000, 10, 40_000
_CARRIED = 30_000  # less old context than this is not worth a new session
_REREADS, _REREAD_STEPS = 3, 10
_CHURN_STEPS = 3
_TERMS = re.compile(r"[a-z_]{4,}|(?=([\u4e00-\u9fff]{2}))")
_FILES = re.compile(r"[\w-]+\.[A-Za-z]\w{0,4}\b")
_REFERS_BACK = re.compile(
    r"\b(it|its|this|that|these|those|they|them|also|too|more|again|still|same|instead|else|next"
    r"|rest|remaining|other|another|continue|above|earlier|previous|ok|okay|yes|no|and|but|so)\b"
    r"|[它这那也再还]|继续|刚才|上面|之前|同样|剩下|其他|其余|好的"
)


def jump(session: Examined) -> Finding | None:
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
        evidence = at_call(step, call, kind, tokens=added, calls=len(step.calls))
        cases.append(Waste(evidence, fresh=excess, cached=excess * max(1, session.left(step))))
    finding = session.wasted("jump", cases)
    # A result within the default limit is ordinary, so it is worth a word only if it cost much.
    excessive = any(case.fresh > _LARGE_EXCESS for case in cases)
    return finding if finding and (excessive or finding.share >= NOTICEABLE) else None


def climb(session: Examined) -> Finding | None:
    large = min(_LARGE, (session.report.window or 2 * _LARGE) * 0.85)
    compacted = min(_COMPACTED, int(large) // 2)
    cases, peak = [], 0
    for stretch in session.stretches:
        above = [step for step in stretch if step.context >= large]
        top = max(step.context for step in stretch)
        # A compaction that came in fair time has already mended it.
        if len(above) >= _LARGE_STEPS and (stretch is session.stretches[-1] or top >= 1.5 * large):
            evidence = at_step(above[0], "climb-evidence", start=large, peak=top, steps=len(above))
            cases.append(Waste(evidence, cached=sum(step.context - compacted for step in above)))
            peak = max(peak, top)
    return session.wasted("climb", cases, peak=peak)


def new_subject(session: Examined) -> Finding | None:
    """A prompt that refers to nothing earlier, after which no earlier file is touched again.

    Only the user knows whether the old context was of use, so the finding is put as a question.
    """
    turns, steps = session.report.turns, session.steps
    cases, counted = [], 0
    files, terms = set[str](), set[str]()
    for turn, end in zip(turns, accumulate(turn.totals.steps for turn in turns), strict=True):
        start, prompt = end - turn.totals.steps, turn.prompt.lower()
        said = {found[1] or found[0] for found in _TERMS.finditer(prompt)}
        named, touched = set(_FILES.findall(turn.prompt)), _files_in(steps[start:end])
        follows_an_answer = counted <= start < end and start > 0 and not steps[start - 1].calls
        stands_alone = len(said) >= 4 and len(said & terms) < len(said) / 4
        if follows_an_answer and stands_alone and touched and not _REFERS_BACK.search(prompt):
            first = steps[start]
            old, carried = _history(first), session.left(first) + 1
            later = named | _files_in(steps[start : start + carried])
            if old >= _CARRIED and files and not later & files:
                evidence = at_step(
                    first, "subject-evidence", turn=turn.number, tokens=old, prompt=turn.prompt
                )
                cases.append(Waste(evidence, cached=old * carried))
                counted = start + carried
        files |= named | touched
        terms |= said
    finding = session.wasted("subject", cases)
    return finding if finding and finding.share >= NOTICEABLE else None


def lost_detail(session: Examined) -> Finding | None:
    cases = []
    for stretch in session.stretches[1:]:
        again = [
            Waste(
                at_call(step, call, "lost-evidence", after=stretch[0].number - 1),
                fresh=call.tokens or 0,
                cached=step.context,
            )
            for step in stretch[:_REREAD_STEPS]
            for call in step.calls
            if call.reread or call.tool == "recall"
        ]
        cases += again if len(again) >= _REREADS else []
    return session.wasted("lost", cases)


def churn(session: Examined) -> Finding | None:
    def case(earlier: Mark, later: Mark) -> Waste:
        figures: Values = {"after": earlier.step, "freed": later.freed}
        following = session.steps[min(later.step, len(session.steps) - 1)]
        evidence = Evidence("churn-evidence", later.step, later.seq, figures)
        return Waste(evidence, fresh=following.context)

    # An edited summary and a handoff are checkpoints too, but nothing was summarised twice.
    folds = [mark for mark in session.compactions if mark.reason not in ("edited", "handoff")]
    undone = [mark.seq for mark in session.report.events if mark.kind in ("undo", "rewind")]
    close = [
        case(a, b)
        for a, b in pairwise(folds)
        if b.step - a.step <= _CHURN_STEPS and not any(a.seq < seq < b.seq for seq in undone)
    ]
    return session.wasted("churn", close)


def _files_in(steps: Iterable[Step]) -> set[str]:
    return {name for step in steps for call in step.calls for name in _FILES.findall(call.subject)}


def _history(step: Step) -> int:
    return step.context - step.parts.get("system", 0) - step.parts.get("tools", 0)
