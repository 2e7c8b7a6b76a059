"""The stats tab, for a session of ours or another harness's log: `of` is an id or a path."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, structs
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from lowtide.config.sections import StatsView
from lowtide.context.view import View
from lowtide.core.errors import UsageError
from lowtide.core.events import Logged, Reply
from lowtide.insight import sources
from lowtide.insight.doctor import diagnose
from lowtide.insight.importers import Log
from lowtide.insight.replay import Comparison, Recording, Replay
from lowtide.insight.report import Report
from lowtide.web import forms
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
    of: str
    seq: int = 0
    until: Annotated[int, Meta(ge=0)] = 0  # where a page of steps or items ends; 0 is the latest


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


def _source(request: Request) -> tuple[_Asked, _Source]:
    hub, asked = hub_of(request), query(request, _Asked)
    if hub.settings.section(StatsView) is None:
        raise UsageError("The row `ui-stats` is off. Turn it on under Plugins.")
    path = sources.locate(asked.of.strip(), hub.sessions)
    if not path.is_file():
        raise UsageError(f"{path} is not a regular file. Name a log.")
    ours = path == hub.sessions.folder / path.parent.name / "log.jsonl"
    return asked, _Source(path, hub.watch(path.parent.name) if ours else None)


async def show(request: Request) -> Response:
    (asked, source), hub = _source(request), hub_of(request)
    values: dict[str, Any] = {
        "of": asked.of,
        "watched": source.watched,
        "seq": source.watched and source.watched.view.seq,  # taken before the figures are
        "path": source.path,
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
    end = min(asked.until or total, total)
    shown = report
    if end < total:
        steps, marks = report.steps[:end], [mark for mark in report.events if mark.step < end]
        turns = report.turns[: steps[-1].turn]
        shown = structs.replace(report, steps=steps, turns=turns, events=marks)
    return {
        "charts": macros.charts(report),
        "findings": macros.findings(report, diagnose(report)),
        "steps": macros.steps(shown, _STEPS, total),
        "breakdown": macros.breakdown(report),
    }


async def step(request: Request) -> Response:
    asked, source = _source(request)
    view, event = await asyncio.to_thread(_seen_at, source.path, asked.seq)
    end = min(asked.until or len(view.items), len(view.items))
    macros, start = macros_of(request, "figures.html"), max(0, end - _ITEMS)
    draw = macros.items if asked.until else macros.seen
    return fragment(draw(asked.of, view, event, start, end))


def _seen_at(path: Path, seq: int) -> tuple[View, Logged]:
    """The context that a reply answered, or that any other event left behind."""
    view = View()
    for event in Log(path).events():
        if event.seq == seq and isinstance(event, Reply):
            del view.items[len(view.items) - event.overtakes :]
            if event.usage and event.usage.input:
                window = view.route.window if view.route else None
                view.meter.observe(event.usage.input, view.size, window)
            return view, event
        view.apply(event)
        if event.seq == seq:
            return view, event
    raise UsageError(f"This log has no event {seq}. Reload the page.")


async def replay(request: Request) -> Response:
    (_, source), hub = _source(request), hub_of(request)
    changes = forms.changes(hub.settings, await body(request, forms.Submitted))
    rows = [{"id": row, **change.entry()} for row, change in changes.items()]
    options = hub.options

    def compare() -> Comparison:
        settings = structs.replace(options, patches=[*options.patches, rows]).settings()
        return Replay(Recording(Log(source.path).events()), settings).compare(patched=True)

    comparison = await asyncio.to_thread(compare)
    return fragment(macros_of(request, "figures.html").replayed(comparison))


ROUTES = [
    Route("/stats", show),
    Route("/stats/figures", figures),
    Route("/stats/step", step),
    Route("/stats/replay", replay, methods=["POST"]),
]
