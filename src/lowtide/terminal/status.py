"""The status line: context against the trigger, cache hit rate, cost, mode and model."""

from lowtide.agent.activity import Activity
from lowtide.agent.agent import Agent
from lowtide.core.figures import percent, tokens, usd
from lowtide.terminal.rows import ACCENT, DIM, WARN, ScreenRow, Styled, clipped, width_of

_BAR = 8
_NEARLY_FULL = 0.85


def status_rows(agent: Agent, activity: Activity, width: int) -> list[ScreenRow]:
    """A second row tells what goes on beside the turn, while anything does."""
    beside = [(ACCENT, badge) for badge in agent.host.badges.values()]
    if activity.summary is not None:
        written = f": {activity.summary:,} characters" if activity.summary else ""
        beside.append((DIM, f"writing a summary{written}"))
    if activity.renewals:
        times = "once" if activity.renewals == 1 else f"{activity.renewals} times"
        beside.append((DIM, f"cache renewed {times}"))
    return [_joined(parts, width) for parts in (_figures(agent, width), beside) if parts]


def _figures(agent: Agent, width: int) -> Styled:
    """An unknown figure is `?`, and never zero."""
    view, trigger, mode = agent.engine.view, agent.engine.budget.trigger, agent.permissions.mode
    totals, share, model = view.totals, view.count / trigger, agent.host.model
    filled = min(_BAR, round(share * _BAR))
    bar = f"{'▰' * filled}{'▱' * (_BAR - filled)} " if width >= 72 else ""
    style = WARN if share >= _NEARLY_FULL else DIM
    parts = [(style, f"{bar}{tokens(view.count)}/{tokens(trigger)}")]
    if totals.steps:
        known = totals.cache_read is not None and totals.input
        rate = (totals.cache_read or 0) / totals.input if known else None
        cost = "cost ?" if totals.cost is None else usd(totals.cost)
        parts += [(DIM, f"cache {percent(rate)}"), (DIM, cost)]
    parts += [(WARN if mode == "full-access" else DIM, mode), (DIM, model.id)]
    if effort := model.config.reasoning_effort:
        parts.append((DIM, f"effort {effort}"))
    return parts


def _joined(parts: Styled, width: int) -> ScreenRow:
    """A narrow terminal loses parts from the end."""
    row = [("", "  "), parts[0]]
    for part in parts[1:]:
        if width_of(longer := [*row, (DIM, " · "), part]) > width:
            break
        row = longer
    return clipped(row, width)
