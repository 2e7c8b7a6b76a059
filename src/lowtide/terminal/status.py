"""The status line: context against the trigger, cache hit rate, cost, mode and model."""

from lowtide.agent.agent import Agent
from lowtide.core.figures import percent, tokens, usd
from lowtide.terminal.rows import DIM, WARN, ScreenRow, clipped, width_of

_BAR = 8


def status(agent: Agent, width: int) -> ScreenRow:
    """A narrow terminal loses parts from the end. An unknown figure is `?`, and never zero."""
    view, trigger, mode = agent.engine.view, agent.engine.budget.trigger, agent.permissions.mode
    totals, share = view.totals, view.count / trigger
    filled = min(_BAR, round(share * _BAR))
    bar = f"{'▰' * filled}{'▱' * (_BAR - filled)} " if width >= 72 else ""
    parts = [(WARN if share >= 0.85 else DIM, f"{bar}{tokens(view.count)}/{tokens(trigger)}")]
    if totals.steps:
        known = totals.cache_read is not None and totals.input
        rate = (totals.cache_read or 0) / totals.input if known else None
        cost = "cost ?" if totals.cost is None else usd(totals.cost)
        parts += [(DIM, f"cache {percent(rate)}"), (DIM, cost)]
    parts += [(WARN if mode == "full-access" else DIM, mode), (DIM, agent.host.model.id)]
    row = [("", "  "), parts[0]]
    for part in parts[1:]:
        if width_of(longer := [*row, (DIM, " · "), part]) > width:
            break
        row = longer
    return clipped(row, width)
