"""Steps thinned out for a chart, and the chart's scale."""

from collections.abc import Sequence
from itertools import pairwise
from math import floor, log10

from lowtide.insight.report import Report, Step


def buckets(steps: Sequence[Step], most: int) -> list[Sequence[Step]]:
    """At most `most` runs of nearly equal length."""
    count = min(most, len(steps))
    edges = [index * len(steps) // count for index in range(count + 1)] if count else []
    return [steps[start:end] for start, end in pairwise(edges)]


def largest(bucket: Sequence[Step]) -> Step:
    """The step that stands for its bucket, so that thinning hides no peak."""
    return max(bucket, key=lambda step: step.context)


def context_top(report: Report) -> float:
    """The trigger is in the picture unless it would flatten the curve."""
    peak, trigger = report.totals.peak_context, report.trigger or 0
    return ceiling(max(peak, trigger if trigger <= 2 * peak else 0))


def ceiling(value: float) -> float:
    """A round number at or above `value`, whose quarters are round too."""
    if not 1e-12 < value < 1e18:  # nothing that a real session measures
        return 1.0
    unit = 10.0 ** floor(log10(value))
    rounds = (m * unit for m in (1, 1.2, 1.6, 2, 2.4, 3.2, 4, 6, 8))
    return next((top for top in rounds if top >= value), 10 * unit)
