"""The line that says what some conversations cost, and what was saved."""

from collections.abc import Sequence
from pathlib import Path

from lowtide.config.settings import Settings
from lowtide.core.errors import LowtideError
from lowtide.core.figures import percent, usd
from lowtide.insight.savings import savings_of


def closing_line(logs: Sequence[Path], settings: Settings) -> str:
    """The figures are those of the whole conversations, earlier runs included."""
    try:
        sums = [savings_of(path, settings) for path in logs]
        longest = max(logs, key=lambda path: path.stat().st_size)
    except (LowtideError, OSError) as error:
        return f"The conversations cannot be summed up: {error}"
    where = f"See `lowtide stats {longest.parent.name[:11]}`."
    if not (spent := sum(each.spent or 0 for each in sums)):
        return f"No cost is known: the model has no prices, or it reported no usage. {where}"
    saved = sum(each.saved or 0 for each in sums if not each.estimated)
    foregone = sum(each.saved or 0 for each in sums if each.estimated)
    parts = [f"Spent {usd(spent)}"]
    if not all(each.estimated for each in sums):
        parts.append(
            f"saved {usd(saved)} ({percent(saved / (spent + saved))})"
            if saved >= 0
            else f"that is {usd(-saved)} more than without lowtide, so far"
        )
    if any(each.estimated for each in sums):
        parts.append(f"lowtide would have saved about {usd(max(0, foregone))}")
    return f"{'; '.join(parts)}. {where}"
