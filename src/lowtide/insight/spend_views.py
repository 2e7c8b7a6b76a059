"""Spend over a period as worded cells, as plain text and as CSV."""

import csv
import time
from collections.abc import Iterator
from typing import TextIO

import msgspec

from lowtide.core.figures import UNKNOWN, count, percent, tokens, usd
from lowtide.core.layout import cells, clip, table, wrap
from lowtide.insight.export import inert_cell
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.spend import GROUPS, Spend, Sum
from lowtide.insight.terminal import joined, titled

_SHOWN = {"days": 92, "sessions": 10}
_OTHERS_SHOWN = 20
_CSV = ("name", "requests", "inputTokens", "cacheReadTokens", "outputTokens", "cost", "expiryCost")


def heading(spend: Spend, say: Phrasebook) -> str:
    since = time.strftime("%Y-%m-%d %H:%M", time.localtime(spend.since))
    return say("spend-since", since=since, sessions=len(spend.sessions))


def headlines(spend: Spend, say: Phrasebook) -> list[tuple[str, str, str]]:
    """A label, a figure and a remark for each total."""
    t = spend.totals
    cached = say("input-note", read=t.cache_read_tokens, rate=_hit_rate(t))
    lines = [
        (say("cost"), usd(t.cost), say("requests", n=t.requests)),
        (say("input"), tokens(t.input_tokens), cached),
    ]
    if t.cost:
        remark = say("of-the-bill", share=(t.expiry_cost or 0) / t.cost)
        if spend.renewal_cost:
            remark += " · " + say("renewals-note", cost=spend.renewal_cost)
        lines.append((say("expiry"), usd(t.expiry_cost or 0), remark))
    if spend.saved is not None:
        lines.append((say("saved"), _signed(spend.saved), say("saved-net")))
    if spend.would_save is not None:
        remark = say("would-save-note", cost=spend.replayed_cost)
        lines.append((say("would-save"), _signed(spend.would_save), remark))
    return lines


def caveats(spend: Spend, say: Phrasebook) -> Iterator[str]:
    yield say("list-prices")
    if spend.would_save is not None:
        yield say("would-save-method")
    if spend.totals.unpriced_requests:
        yield say("unpriced-requests", n=spend.totals.unpriced_requests)
    if spend.undercounted_steps:
        yield say("undercounted", n=spend.undercounted_steps)
    if spend.unread:
        yield say("unread", n=len(spend.unread), first=spend.unread[0])


def shown(spend: Spend, group: str) -> list[Sum]:
    """The latest days, or the costliest of another group."""
    sums: list[Sum] = getattr(spend, group)
    most = _SHOWN.get(group, _OTHERS_SHOWN)
    return sums[-most:] if group == "days" else sums[:most]


def title(spend: Spend, group: str, say: Phrasebook) -> str:
    listed, total = len(shown(spend, group)), len(getattr(spend, group))
    part = f" ({say('part-of', shown=listed, total=total)})" if listed < total else ""
    return say(f"by-{group}") + part


def column_names(say: Phrasebook) -> list[str]:
    return [say(f"col-{name}") for name in ("cost", "share", "requests", "input", "hit", "expiry")]


def figures(each: Sum, spend: Spend) -> list[str]:
    """One for each of `column_names`."""
    whole = spend.totals.cost
    return [
        usd(each.cost),
        percent(each.cost / whole if whole and each.cost is not None else None),
        count(each.requests),
        tokens(each.input_tokens),
        percent(_hit_rate(each)),
        usd(each.expiry_cost) if each.expiry_cost else "",
    ]


def label(each: Sum) -> str:
    return each.title or each.name or UNKNOWN


def spend_text(spend: Spend, say: Phrasebook, width: int) -> str:
    sections = [wrap(heading(spend, say), width)]
    if not spend.sessions:
        unread = [line for error in spend.unread[:3] for line in wrap(error, width)]
        return joined([*sections, wrap(say("no-spend"), width), unread])
    sections.append(table(headlines(spend, say), width, [0, -1]))
    tables = {}
    for group in GROUPS:
        lines = [["", *column_names(say)]]
        for each in shown(spend, group):
            name = _fitted(label(each), max(12, width - 52), keep_end=group == "projects")
            lines.append([name, *figures(each, spend)])
        tables[title(spend, group, say)] = table(lines, width - 2, [0])
    notes = [line for note in caveats(spend, say) for line in wrap(note, width)]
    return joined([*sections, *titled(tables, width), notes])


def write_csv(spend: Spend, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["group", *_CSV])
    for group in GROUPS:
        for values in msgspec.to_builtins(getattr(spend, group)):
            writer.writerow([group, *(inert_cell(values[column]) for column in _CSV)])


def _hit_rate(each: Sum) -> float | None:
    return each.cache_read_tokens / each.input_tokens if each.input_tokens else None


def _signed(amount: float) -> str:
    return f"−{usd(-amount)}" if amount < 0 else usd(amount)


def _fitted(name: str, width: int, *, keep_end: bool) -> str:
    """A path is told from its neighbours by its end."""
    if keep_end and cells(name := clip(name, 2_000)) > width:
        return clip(name[::-1], width)[::-1]
    return clip(name, width)
