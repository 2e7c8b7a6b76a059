"""A report as worded cells, which the terminal and the page lay out in their own ways."""

from collections.abc import Callable, Iterator, Sequence
from heapq import merge
from itertools import islice

from lowtide.core.figures import count, growth, percent, seconds, tokens, usd
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.report import KINDS, Mark, Report, Share, Step, Turn

COLUMNS = ("context", "growth", "output", "hit", "cost", "first", "speed", "model", "wait", "tools")
# What each column is sorted by. The largest comes first, but of hit rates and speeds the lowest.
SORTS: dict[str, Callable[[Step], float | None]] = {
    "context": lambda step: step.context,
    "growth": lambda step: step.growth,
    "output": lambda step: step.output_tokens,
    "hit": lambda step: None if step.hit_rate is None else -step.hit_rate,
    "cost": lambda step: step.whole_cost,
    "first": lambda step: step.first_token_seconds,
    "speed": lambda step: None if step.tokens_per_second is None else -step.tokens_per_second,
    "model": lambda step: step.model_seconds,
    "wait": lambda step: step.wait_seconds,
    "tools": lambda step: step.tool_seconds,
    "wall": lambda step: step.wall_seconds,
}
_SHARES_SHOWN = 6
_PARTS_SHOWN = 9


def heading(report: Report, say: Phrasebook) -> str:
    models = ", ".join(report.models) or say("unknown-model")
    size = say("size", turns=len(report.turns), steps=report.totals.steps)
    return f"{report.harness} · {models} · {size}"


def headlines(report: Report, say: Phrasebook) -> list[tuple[str, str, str]]:
    """A label, a figure and a remark for each total."""
    t, priced = report.totals, report.totals.steps - report.totals.unpriced_steps
    cost = say("cost-unknown")
    if t.cost is not None and priced:
        cost = say("cost-note", each=t.cost / priced)
    if t.saved is not None:
        cost += " · " + say("saved-note" if t.saved >= 0 else "added-note", amount=abs(t.saved))
    time = say("time-note", model=t.model_seconds, tools=t.tool_seconds)
    if t.wait_seconds:
        time += " · " + say("wait-note", wait=t.wait_seconds)
    cached = say("input-note", read=t.cache_read_tokens, rate=t.hit_rate)
    speed = say("output-note", speed=t.tokens_per_second, first=t.first_token_seconds)
    limits = say("context-note", peak=t.peak_context, trigger=report.trigger, window=report.window)
    return [
        (say("cost"), usd(t.cost), cost),
        (say("input"), tokens(t.input_tokens), cached),
        (say("output"), tokens(t.output_tokens), speed),
        (say("context"), tokens(report.context), limits),
        (say("time"), seconds(t.wall_seconds), time),
    ]


def caveats(report: Report, say: Phrasebook) -> Iterator[str]:
    totals = report.totals
    if totals.unmetered_steps:
        yield say("unmetered", n=totals.unmetered_steps)
    if totals.cost is not None and totals.unpriced_steps > totals.unmetered_steps:
        yield say("unpriced", n=totals.unpriced_steps)
    if report.undercounted_steps:
        yield say("undercounted", n=report.undercounted_steps)
    if report.partial_subagents:
        yield say("partial-subagents", n=report.partial_subagents)
    if report.skipped:
        kinds = (f"{kind[:40]} ×{n}" for kind, n in islice(report.skipped.items(), 8))
        yield say("skipped", kinds=", ".join(kinds))


def shares(report: Report, of: str, say: Phrasebook) -> list[tuple[Share, list[str]]]:
    """The largest uses `of` "money" or "time": each with its name, amount, share and worst case."""
    uses, written = (report.money, usd) if of == "money" else (report.time, seconds)
    lines = []
    for use in uses[:_SHARES_SHOWN]:
        worst = ""
        if case := use.largest:
            text = f"{written(case.amount)} {case.about}".strip()
            worst = say("at-step", n=case.step, text=text)
        lines.append(
            (use, [say(f"{of}-{use.kind}"), written(use.amount), percent(use.share), worst])
        )
    return lines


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


def columns(report: Report) -> list[str]:
    """Those of `COLUMNS` that this session needs."""
    return [name for name in COLUMNS if name != "wait" or report.totals.wait_seconds]


def step_cells(step: Step) -> dict[str, str]:
    estimated = "~" if step.input_tokens is None else ""
    return {
        "context": estimated + tokens(step.context),
        "growth": growth(step.growth),
        "output": tokens(step.output_tokens),
        "hit": percent(step.hit_rate),
        "cost": usd(step.whole_cost),
        "first": seconds(step.first_token_seconds),
        "speed": count(step.tokens_per_second),
        "model": seconds(step.model_seconds),
        "wait": seconds(step.wait_seconds) if step.wait_seconds else "",
        "tools": seconds(step.tool_seconds) if step.calls else "",
        "wall": seconds(step.wall_seconds),
    }


def turn_cells(turn: Turn) -> dict[str, str]:
    t = turn.totals
    cells = {
        "context": tokens(turn.context),
        "growth": growth(turn.growth),
        "output": tokens(t.output_tokens),
        "hit": percent(t.hit_rate),
        "cost": usd(t.cost),
        "first": seconds(t.first_token_seconds),
        "speed": count(t.tokens_per_second),
        "model": seconds(t.model_seconds),
        "wait": seconds(t.wait_seconds) if t.wait_seconds else "",
        "tools": seconds(t.tool_seconds) if t.calls else "",
    }
    return (cells if t.steps else dict.fromkeys(cells, "")) | {"wall": seconds(t.wall_seconds)}


def sorted_by(column: str, steps: Sequence[Step]) -> list[Step]:
    """The worst first, and those of which it is unknown last."""
    figure = SORTS[column]
    return sorted(steps, key=lambda step: (figure(step) is None, -(figure(step) or 0)))


def calls(step: Step) -> str:
    if len(step.calls) == 1:
        return step.calls[0].name
    return ", ".join(call.tool for call in step.calls)


def remarks(step: Step, say: Phrasebook) -> list[str]:
    """What explains a step's cost, beyond its size."""
    said = [f"{missed(step, say)} · {tokens(step.miss.tokens)}"] if step.miss else []
    if step.subagent_cost:
        said.append(say("of-subagents", cost=step.subagent_cost))
    return said


def missed(step: Step, say: Phrasebook) -> str:
    return say("missed", cause=say(f"miss-{step.miss.cause}")) if step.miss else ""


def event(mark: Mark, say: Phrasebook) -> str:
    parts = [say(f"event-{mark.kind}")]
    if mark.freed is not None:
        parts.append(say("freed" if mark.freed >= 0 else "restored", n=abs(mark.freed)))
    if mark.summary_tokens is not None:
        parts += [say("summary", n=mark.summary_tokens), seconds(mark.seconds)]
    if mark.count:
        parts[0] += f" ×{mark.count}"
    if mark.wait_seconds is not None:
        parts.append(say("waited", seconds=mark.wait_seconds))
    if mark.cost is not None:
        parts.append(usd(mark.cost))
    return " · ".join(filter(None, [*parts, mark.detail]))


def in_order(*rows: Sequence[Turn | Step | Mark]) -> Iterator[Turn | Step | Mark]:
    return merge(*rows, key=lambda row: row.seq)


def between(report: Report, first: int, last: int) -> Iterator[Turn | Step | Mark]:
    """The steps with these numbers and those between, under their turns and with their events."""
    steps, to_the_end = report.steps[first - 1 : last], last >= len(report.steps)
    turns = report.turns[steps[0].turn - 1 : None if to_the_end else steps[-1].turn]
    marks = [m for m in report.events if m.step >= first - 1 and (to_the_end or m.step < last)]
    return in_order(turns, steps, marks)


def kinds_in(report: Report) -> list[str]:
    """The kinds of content that some step held, in stacking order."""
    return [kind for kind in KINDS if any(kind in step.parts for step in report.steps)]
