"""A report as CSV: one row a step, and one an event if those are asked for."""

import csv
from typing import TextIO

import msgspec

from lowtide.core.text import inert
from lowtide.insight import wording
from lowtide.insight.report import KINDS, Report, Step

_STEP = [
    "kind",
    "seq",
    "turn",
    "step",
    "time",
    "model",
    "context",
    "growth",
    "inputTokens",
    "cacheReadTokens",
    "outputTokens",
    "hitRate",
    "missCause",
    "missTokens",
    "cost",
    "firstTokenSeconds",
    "tokensPerSecond",
    "modelSeconds",
    "toolSeconds",
    "wallSeconds",
    *(f"{kind}Tokens" for kind in KINDS),
    "detail",
]
_EVENT = ["freed", "summaryTokens", "seconds"]
_LAST = ["waitSeconds", "subagentCost"]  # after all others, which so keep their places


def write_csv(report: Report, file: TextIO, *, events: bool = False) -> None:
    """An unknown figure is an empty cell."""
    columns = _STEP + _EVENT + _LAST if events else _STEP + _LAST
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    for row in wording.in_order(report.steps, report.events if events else []):
        values = msgspec.to_builtins(row)
        if isinstance(row, Step):
            values |= {"kind": "step", "step": row.number, "detail": wording.calls(row)}
            values |= {f"{kind}Tokens": row.parts.get(kind, 0) for kind in KINDS}
            if row.miss:
                values |= {"missCause": row.miss.cause, "missTokens": row.miss.tokens}
        writer.writerow(inert_cell(values.get(column)) for column in columns)


def inert_cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 8)
    if not isinstance(value, str):
        return value
    # A spreadsheet would run text that starts so, or that does after a locale's other separator.
    parts = " ".join(inert(value).split()).split(";")
    return ";".join(
        f"'{part}" if part.lstrip('" ').startswith(tuple("=+-@＝＋－＠")) else part
        for part in parts
    )
