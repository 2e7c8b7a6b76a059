"""The geometry of the tide gauge: a context as layers of water under its trigger."""

from msgspec import Struct

from lowtide.context.composition import composition
from lowtide.context.view import View
from lowtide.insight import series
from lowtide.insight.report import KINDS, Report


class Gauge(Struct):
    """Heights are percentages of `top`."""

    report: Report  # only its context, composition, trigger and window
    top: float
    layers: list[tuple[str, float, float]]  # a kind, where it starts, and its depth
    level: float
    trigger: float | None  # None if it is too far up to draw


def gauge(view: View) -> Gauge:
    report = Report(context=view.count, composition=composition(view))
    if view.route:
        report.trigger, report.window = view.route.trigger, view.route.window
    # Against a trigger of 700k, the first 50k would be a film on the floor.
    top = series.ceiling(max(view.count, min(report.trigger or 0, max(4 * view.count, 160_000))))
    depths = dict.fromkeys(KINDS, 0.0)
    for kind, size in report.composition.items():
        depths[kind.partition(":")[0]] += 100 * size / top
    layers, level = [], 0.0
    for kind, depth in depths.items():
        if depth:
            layers.append((kind, round(level, 2), round(depth, 2)))
            level += depth
    trigger = report.trigger or 0
    drawn = round(100 * trigger / top, 2) if 0 < trigger <= top else None
    return Gauge(report, top, layers, round(level, 2), drawn)
