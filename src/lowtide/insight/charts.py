"""Charts as inline SVG. Colours come from the classes in stats.css; there is no script or style.

A chart has at most `_COLUMNS` columns. The `data-seq` of each is the step that stands out in it.
Positions are percentages, so a chart fills any width while its text keeps its size.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import ceil

from markupsafe import Markup, escape

from lowtide.core.figures import percent, seconds, tokens, usd
from lowtide.insight import series, wording
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.report import KINDS, Report, Step

_COLUMNS = 240
_TIME_UNITS = {1: "s", 60: "m", 3600: "h"}


def context(report: Report, say: Phrasebook) -> Markup:
    """The context of each step by kind, with the trigger and the events."""
    plot = _Plot(report, series.context_top(report), tokens, lambda step: step.context)
    peaks = [series.largest(bucket) for bucket in plot.buckets]
    plot.stack({kind: [step.parts.get(kind, 0) for step in peaks] for kind in KINDS})
    if report.trigger and report.trigger <= plot.top:
        plot.rule(report.trigger, f"{say('trigger')} {tokens(report.trigger)}")
    # Of the events in one column, the one that freed most is drawn.
    marks = sorted(report.events, key=lambda mark: (mark.kind == "compaction", mark.freed or 0))
    for at, mark in {plot.edge(mark.step): mark for mark in marks}.items():
        plot.mark(at, f"lt-mark lt-{mark.kind}", mark.seq, wording.event(mark, say))
    tips = (
        "\n".join(
            [tokens(step.context)]
            + [f"{say.kind(k)} {tokens(step.parts[k])}" for k in KINDS[::-1] if k in step.parts]
        )
        for step in peaks
    )
    return plot.svg(say("chart-context"), say, tips)


def cache(report: Report, say: Phrasebook) -> Markup:
    """The share of each prompt that was read from the cache, and the share that was missed."""
    plot = _Plot(report, 1, percent, lambda step: step.miss.tokens if step.miss else 0)
    hits, lost, tips = [], [], []
    for bucket in plot.buckets:
        known = [step for step in bucket if step.cache_read_tokens is not None]
        sent = sum(step.context for step in known) or 1
        hits.append(min(1, sum(step.cache_read_tokens or 0 for step in known) / sent))
        lost.append(sum(step.miss.tokens for step in known if step.miss) / sent)
        causes = dict.fromkeys(wording.missed(step, say) for step in known if step.miss)
        tips.append("\n".join([percent(hits[-1] if known else None), *causes]))
    plot.stack({"hit": hits, "miss": lost})
    return plot.svg(say("chart-cache"), say, tips, known=report.totals.hit_rate is not None)


def cost(report: Report, say: Phrasebook) -> Markup:
    """What had been spent by each step, summaries and subagents included."""
    total = report.totals.cost
    top = series.ceiling(total or 0)
    plot = _Plot(report, top, lambda amount: f"${amount:g}", lambda step: step.whole_cost or 0)
    spent = [bucket[-1].spent or 0 for bucket in plot.buckets]
    if spent:  # a summary or a renewal may follow the last step
        spent[-1] = total or 0
    plot.stack({"spent": spent})
    return plot.svg(say("chart-cost"), say, map(usd, spent), known=total is not None)


def time(report: Report, say: Phrasebook) -> Markup:
    """Time by its use, summed up to each step, so that one long wait flattens nothing."""
    buckets = series.buckets(report.steps, _COLUMNS)
    model = list(accumulate(sum(s.model_seconds or 0 for s in b) for b in buckets))
    tools = list(accumulate(sum(s.tool_seconds or 0 for s in b) for b in buckets))
    waits = list(accumulate(sum(s.wait_seconds or 0 for s in b) for b in buckets))
    whole = model[-1] + tools[-1] + waits[-1] if buckets else 0
    unit = max((unit for unit in _TIME_UNITS if unit * 2 <= whole), default=1)
    plot = _Plot(
        report,
        top=series.ceiling(whole / unit) * unit,
        label=lambda span: f"{span / unit:g}{_TIME_UNITS[unit]}",
        weight=lambda step: step.wall_seconds or 0,
    )
    plot.stack({"model": model, "tool": tools, "wait": waits})
    names = [say("model"), say("tools"), say("waiting")]
    tips = (
        "\n".join(f"{name} {seconds(span)}" for name, span in zip(names, spans, strict=True))
        for spans in zip(model, tools, waits, strict=True)
    )
    return plot.svg(say("chart-time"), say, tips, known=whole > 0)


class _Plot:
    """Of the steps that share a column, the one of most `weight` is opened by a click on it."""

    def __init__(
        self,
        report: Report,
        top: float,
        label: Callable[[float], str],
        weight: Callable[[Step], float],
    ) -> None:
        self.top, self._label, self._weight, self._steps = top, label, weight, len(report.steps)
        self.buckets: list[Sequence[Step]] = series.buckets(report.steps, _COLUMNS)
        self._areas: list[str] = []
        self._over: list[str] = []

    def edge(self, step: int) -> float:
        """The left edge of the first column wholly after step number `step`, in percent."""
        columns = len(self.buckets) or 1
        return round(100 * ceil(step * columns / max(1, self._steps)) / columns, 2)

    def stack(self, layers: dict[str, list[float]] | dict[str, list[int]]) -> None:
        """Each layer is drawn from the floor up, the highest first, so no seam can show."""
        heights = [0.0] * len(self.buckets)
        for name, values in layers.items():
            if any(values):
                heights = [below + value for below, value in zip(heights, values, strict=True)]
                outline = "".join(f"V{self._y(height):g}h1" for height in heights)
                self._areas.insert(0, f'<path class="lt-{name}" d="M0 100{outline}V100z"/>')

    def rule(self, value: float, text: str) -> None:
        y = f"{self._y(value):g}%"
        self._over.append(
            f'<line class="lt-trigger" x2="100%" y1="{y}" y2="{y}"/>'
            f'<text class="lt-trigger-label" x="4" y="{y}" dy="14">{escape(text)}</text>'
        )

    def mark(self, at: float, classes: str, seq: int, tip: str) -> None:
        self._over.append(
            f'<g class="{classes}" data-seq="{seq}"><title>{escape(tip)}</title>'
            f'<line x1="{at}%" x2="{at}%" y2="100%"/><circle cx="{at}%" cy="-7" r="4"/></g>'
        )

    def svg(
        self, title: str, say: Phrasebook, tips: Iterable[str], *, known: bool = True
    ) -> Markup:
        opening = f'<svg class="lt-chart" role="img" aria-label="{escape(title)}">'
        if not known or not self.buckets:
            empty = f'<text x="50%" y="50%" text-anchor="middle">{say("chart-empty")}</text>'
            return Markup(f"{opening}{empty}</svg>")
        columns = len(self.buckets)
        areas = (
            f'<svg viewBox="0 0 {columns} 100" preserveAspectRatio="none">'
            f"{''.join([*self._areas, *self._columns(say, tips)])}</svg>"
        )
        return Markup("".join([opening, *self._axes(say), areas, *self._over, "</svg>"]))

    def _axes(self, say: Phrasebook) -> Iterable[str]:
        for share in (0, 25, 50, 75, 100):
            y, label = f"{100 - share}%", self._label(self.top * share / 100) if share else "0"
            yield f'<line class="lt-grid" x2="100%" y1="{y}" y2="{y}"/>'
            yield f'<text x="-8" y="{y}" dy="4" text-anchor="end">{escape(label)}</text>'
        yield f'<text y="100%" dy="18">{say("step-n", n=1)}</text>'
        anchors = {50: "middle", 100: "end"} if self._steps >= 8 else {100: "end"}
        for share, anchor in anchors.items():
            number = self._steps * share // 100
            yield f'<text x="{share}%" y="100%" dy="18" text-anchor="{anchor}">{number}</text>'

    def _columns(self, say: Phrasebook, tips: Iterable[str]) -> Iterable[str]:
        for index, (bucket, tip) in enumerate(zip(self.buckets, tips, strict=True)):
            first, last = bucket[0], bucket[-1]
            span = first.number if first is last else f"{first.number}–{last.number}"
            yield (
                f'<rect class="lt-column" x="{index}" width="1" height="100" '
                f'data-seq="{max(bucket, key=self._weight).seq}">'
                f"<title>{say('step-n', n=span)}: {escape(tip)}</title></rect>"
            )

    def _y(self, value: float) -> float:
        return round(max(0.0, 100 - 100 * value / self.top), 1)
