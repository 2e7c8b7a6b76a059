"""A report as worded cells, which the terminal and the page lay out in their own ways."""

from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import islice

from lowtide.core.figures import count, growth, percent, seconds, tokens, usd
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.report import KINDS, Mark, Report, Step, Turn

COLUMNS = ("context", "growth", "output", "hit", "cost", "first", "speed", "model", "tools")
_PARTS_SHOWN = 9


def heading(report: Report, say: Phrasebook) -> str:
    models = ", ".join(report.models) or say("unknown-model")
    size = say("size", turns=len(report.turns), steps=report.totals.steps)
    return f"{report.harness} · {models} · {size}"


def headlines(report: Report, say: Phrasebook) -> list[tuple[str, str, str]]:
    """A label, a figure and a remark for each total."""
    t, priced = report.totals, report.totals.steps - report.totals.unpriced_steps
    each = say("cost-note", each=t.cost / priced) if t.cost is not None and priced else None
    remarks = {
        "cost": each or say("cost-unknown"),
        "input": say("input-note", read=t.cache_read_tokens, rate=t.hit_rate),
        "output": say("output-note", speed=t.tokens_per_second, first=t.first_token_seconds),
        "context": say(
            "context-note", peak=t.peak_context, trigger=report.trigger, window=report.window
        ),
        "time": say("time-note", model=t.model_seconds, tools=t.tool_seconds),
    }
    sizes = map(tokens, (t.input_tokens, t.output_tokens, report.context))
    figures = (usd(t.cost), *sizes, seconds(t.wall_seconds))
    return [(say(key), f, remarks[key]) for key, f in zip(remarks, figures, strict=True)]


def caveats(report: Report, say: Phrasebook) -> Iterator[str]:
    totals = report.totals
    if totals.unmetered_steps:
        yield say("unmetered", n=totals.unmetered_steps)
    if totals.cost is not None and totals.unpriced_steps > totals.unmetered_steps:
        yield say("unpriced", n=totals.unpriced_steps)
    if report.skipped:
        kinds = (f"{kind[:40]} ×{n}" for kind, n in islice(report.skipped.items(), 8))
        yield say("skipped", kinds=", ".join(kinds))


def composition(report: Report, say: Phrasebook) -> list[tuple[str, str, int, float]]:
    """The kind, name, size and share of each of the largest parts of the context."""
    parts = list(report.composition.items())
    if len(parts) > _PARTS_SHOWN + 1:
        parts[_PARTS_SHOWN:] = [("other", sum(size for _, size in parts[_PARTS_SHOWN:]))]
    whole = sum(size for _, size in parts) or 1
    return [(kind.partition(":")[0], say.kind(kind), n, n / whole) for kind, n in parts]


def misses(report: Report, say: Phrasebook) -> list[list[str]]:
    """With a row of column names first."""
    ranked = sorted(report.misses.items(), key=lambda pair: -pair[1].tokens)
    return [
        [say(f"col-{name}") for name in ("cause", "count", "tokens", "extra")],
        *([say(f"miss-{c}"), count(m.count), tokens(m.tokens), usd(m.cost)] for c, m in ranked),
    ]


def step_cells(step: Step) -> list[str]:
    """One for each of `COLUMNS`."""
    return [
        "~" * (step.input_tokens is None) + tokens(step.context),
        *(growth(step.growth), tokens(step.output_tokens), percent(step.hit_rate), usd(step.cost)),
        *(seconds(step.first_token_seconds), count(step.tokens_per_second)),
        seconds(step.model_seconds),
        seconds(step.tool_seconds) if step.calls else "",
    ]


def turn_cells(turn: Turn) -> list[str]:
    """One for each of `COLUMNS`."""
    t = turn.totals
    if not t.steps:
        return [""] * len(COLUMNS)
    return [
        *(tokens(turn.context), growth(turn.growth), tokens(t.output_tokens), percent(t.hit_rate)),
        *(usd(t.cost), seconds(t.first_token_seconds), count(t.tokens_per_second)),
        *(seconds(t.model_seconds), seconds(t.tool_seconds) if t.calls else ""),
    ]


def calls(step: Step) -> str:
    if len(step.calls) == 1:
        return f"{step.calls[0].tool} {step.calls[0].subject}"
    return ", ".join(call.tool for call in step.calls)


def missed(step: Step, say: Phrasebook) -> str:
    return say("missed", cause=say(f"miss-{step.miss.cause}")) if step.miss else ""


def event(mark: Mark, say: Phrasebook) -> str:
    parts = [say(f"event-{mark.kind}")]
    if mark.freed is not None:
        parts.append(say("freed" if mark.freed >= 0 else "restored", n=abs(mark.freed)))
    if mark.summary_tokens is not None:
        parts += [say("summary", n=mark.summary_tokens), seconds(mark.seconds)]
    if mark.cost is not None:
        parts.append(usd(mark.cost))
    return " · ".join(filter(None, [*parts, mark.detail]))


def in_order(*rows: Sequence[Turn | Step | Mark]) -> Iterator[Turn | Step | Mark]:
    return merge(*rows, key=lambda row: row.seq)


def kinds_in(report: Report) -> list[str]:
    """The kinds of content that some step held, in stacking order."""
    return [kind for kind in KINDS if any(kind in step.parts for step in report.steps)]
