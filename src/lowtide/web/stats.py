"""The stats tab, for a session of ours or another harness's log, and the page of all spend."""

import asyncio
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from msgspec import Meta, Struct, structs
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from lowtide.config.model import Model
from lowtide.config.sections import StatsView
from lowtide.core.errors import UsageError
from lowtide.insight import sources, wording
from lowtide.insight.doctor import diagnose
from lowtide.insight.importers import Log
from lowtide.insight.replay import Comparison, Recording, Replay
from lowtide.insight.report import Report
from lowtide.insight.seen import seen_at
from lowtide.insight.spend import Spend, spend_since, start_of
from lowtide.web import forms
from lowtide.web.hub import Hub
from lowtide.web.render import body, fragment, hub_of, macros_of, page, query
from lowtide.web.watched import WatchedSession

_STEPS = 150  # in one page of the table
_ITEMS = 80  # in one page of what the model saw
_WHAT_IF = {
    "context-planner": ("patience", "maxContextTokens", "tailTokens"),
    "spill-policy": ("maxInlineTokens",),
    "compaction-basic": ("thresholdRatio", "retainRatio"),
}


class _Asked(Struct):
    of: str  # a session's id, or the path of a log or of a folder of logs
    seq: int = 0
    step: int = 0
    until: Annotated[int, Meta(ge=0)] = 0  # where a page of steps or items ends
    sort: str = ""

    def address(self, **changes: object) -> str:
        place = {"of": self.of, "until": self.until, "sort": self.sort} | changes
        return f"stats?{urlencode({key: value for key, value in place.items() if value})}"


class _Period(Struct):
    since: str = "30d"
    replay: bool = False


class _Source(Struct):
    path: Path
    watched: WatchedSession | None

    async def render(self, draw: Callable[[Report], Response]) -> Response:
        """Measure and draw in a thread: a long log must not hold up a running turn."""

        def work() -> Response:
            with (
                self.watched.measured() if self.watched else nullcontext(self._foreign()) as report
            ):
                return draw(report)

        return await asyncio.to_thread(work)

    def _foreign(self) -> Report:
        return _measure(self.path, self.path.stat().st_mtime_ns)


@lru_cache(2)
def _measure(path: Path, _modified: int) -> Report:
    return sources.measure(Log(path))


def _hub(request: Request) -> Hub:
    hub = hub_of(request)
    if hub.settings.section(StatsView) is None:
        raise UsageError("The row `ui-stats` is off. Turn it on under Plugins.", code="stats-off")
    return hub


def _source(request: Request) -> tuple[_Asked, _Source]:
    hub, asked = _hub(request), query(request, _Asked)
    if asked.sort and asked.sort not in wording.SORTS:
        raise UsageError(
            f"That address is wrong: sort by one of {', '.join(wording.SORTS)}.", code="bad-address"
        )
    path = sources.locate(asked.of.strip(), hub.sessions)
    if not path.is_file():
        raise UsageError(f"{path} is not a regular file. Name a log.", code="not-a-log", path=path)
    ours = path == hub.sessions.folder / path.parent.name / "log.jsonl"
    return asked, _Source(path, hub.watch(path.parent.name) if ours else None)


async def show(request: Request) -> Response:
    hub = hub_of(request)
    with suppress(UsageError):  # a broken file stops a replay, but not a measurement
        hub.reload()
    asked, source = _source(request)
    values: dict[str, Any] = {
        "of": asked.of,
        "watched": source.watched,
        "seq": source.watched and source.watched.view.seq,  # taken before the figures are
        "path": source.path,
        "page_size": _STEPS,
        "what_if": [forms.form(hub.settings, row, keys) for row, keys in _WHAT_IF.items()],
        "target": forms.target(hub.settings).name,
    }
    return await source.render(
        lambda report: page(request, "stats.html", live=_figures(request, report, asked), **values)
    )


async def figures(request: Request) -> Response:
    asked, source = _source(request)
    return await source.render(lambda report: JSONResponse(_figures(request, report, asked)))


def _figures(request: Request, report: Report, asked: _Asked) -> dict[str, str]:
    """The parts that change as a session goes on, by the id of their element."""
    macros, total = macros_of(request, "figures.html"), len(report.steps)

    def at_event(_step: int, seq: int) -> str:
        return asked.address(seq=seq)

    def sorting(column: str) -> str:
        return asked.address(sort=column if column in wording.SORTS else "", until=0)

    parts = {
        "totals": macros.totals(report, at_event),
        "charts": macros.charts(report),
        "findings": macros.findings(report, diagnose(report), at_event),
        "breakdown": macros.breakdown(report),
        "steps": "",
        "pager": "",
    }
    if total:
        last = min(asked.until or (_STEPS if asked.sort else total), total)
        first = max(1, last - _STEPS + 1)
        listed = (
            wording.sorted_by(asked.sort, report.steps)[first - 1 : last]
            if asked.sort
            else wording.between(report, first, last)
        )
        parts["steps"] = macros.steps(report, listed, asked.sort, sorting)
        parts["pager"] = macros.pager(first, last, total, _STEPS, asked.sort)
    return parts


async def step(request: Request) -> Response:
    (asked, source), settings = _source(request), hub_of(request).settings

    def model_of(model_id: str) -> Model | None:
        try:
            return settings.find(model_id).model
        except UsageError:  # it has left the settings since
            return None

    events = Log(source.path).events()
    seen = await asyncio.to_thread(seen_at, events, model_of, seq=asked.seq, step=asked.step)
    end = min(asked.until or len(seen.view.items), len(seen.view.items))
    macros, start = macros_of(request, "figures.html"), max(0, end - _ITEMS)
    draw = macros.items if asked.until else macros.context
    return fragment(draw(asked.of, seen, start, end))


async def replay(request: Request) -> Response:
    (_, source), hub = _source(request), hub_of(request)
    hub.reload()
    changes = forms.changes(hub.settings, await body(request, forms.Submitted))
    rows = [{"id": row, **change.entry()} for row, change in changes.items()]
    options = hub.options

    def compare() -> Comparison:
        settings = structs.replace(options, patches=[*options.patches, rows]).settings()
        return Replay(Recording(Log(source.path).events()), settings).compare(patched=True)

    comparison = await asyncio.to_thread(compare)
    return fragment(macros_of(request, "figures.html").replayed(comparison))


async def spend(request: Request) -> Response:
    _hub(request)
    return page(request, "spend.html", since=query(request, _Period).since)


async def spend_figures(request: Request) -> Response:
    hub, period = _hub(request), query(request, _Period)
    since = start_of(period.since, time.time())

    def add_up() -> Spend:
        paths = sources.written_since(hub.sessions, since)
        return spend_since(since, paths, hub.settings if period.replay else None)

    sums, macros = await asyncio.to_thread(add_up), macros_of(request, "figures.html")
    return fragment(macros.spend(sums, lambda path: _Asked(path).address()))


ROUTES = [
    Route("/spend", spend),
    Route("/spend/figures", spend_figures),
    Route("/stats", show),
    Route("/stats/figures", figures),
    Route("/stats/step", step),
    Route("/stats/replay", replay, methods=["POST"]),
]
