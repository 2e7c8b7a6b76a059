"""Sharing a budget among things of unlike sizes."""

from collections.abc import Sequence


def level(sizes: Sequence[int], total: int) -> int:
    """The highest cap that keeps the sum of `sizes` within `total`: small ones stay whole."""
    for taken, size in enumerate(sorted(sizes)):
        if size > (fair := total // (len(sizes) - taken)):
            return fair
        total -= size
    return max(sizes, default=0) + total
