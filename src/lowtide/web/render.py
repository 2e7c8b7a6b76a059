"""Templates in the reader's language, and what a request carries."""

import time
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from jinja2 import Environment
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from lowtide.agent import plan_mode
from lowtide.config.presets import APIS
from lowtide.config.sections import StatsView
from lowtide.context import recall
from lowtide.core import calls, changes, hunks
from lowtide.core.errors import UsageError
from lowtide.core.text import clean, one_line, spelled_out, without_escapes
from lowtide.insight import wording
from lowtide.insight.page import macros, templates_in
from lowtide.insight.phrases import Phrasebook
from lowtide.plugins.permissions import MODES
from lowtide.tools.todo import todos_in
from lowtide.web import markup
from lowtide.web.gauge import gauge
from lowtide.web.hub import Hub
from lowtide.web.phrasebook import PagePhrasebook

T = TypeVar("T")

_LARGEST_BODY = 64 << 20
_RECENT = 12


def hub_of(request: Request) -> Hub:
    hub: Hub = request.app.state.hub
    return hub


def macros_of(request: Request, template: str) -> Any:
    """The macros of a template, as attributes that return markup."""
    return _environment(_language(request)).get_template(template).module


def fragment(html: str, status: int = 200) -> Response:
    return HTMLResponse(clean(html), status)  # a path may hold bytes that are not UTF-8


def phrasebook_of(request: Request) -> PagePhrasebook:
    return PagePhrasebook(_language(request))


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    shell = {
        "base": f"{request.scope['root_path']}/",
        "theme": request.cookies.get("lowtide-theme", ""),
        "watched": None,
    }
    found = _environment(_language(request)).get_template(template)
    return fragment(found.render(shell | side_bar(hub_of(request)) | values), status)


def side_bar(hub: Hub) -> dict[str, Any]:
    listed = (s for s in islice(hub.sessions.listings(), 100) if s.title and not s.subagent)
    return {
        "recent": list(islice(listed, _RECENT)),
        "states": {runner.watched.id: runner.state for runner in tuple(hub.runners)},
        "has_stats": hub.settings.section(StatsView) is not None,
    }


def go(url: str) -> Response:
    """The answer to a form that leads to another page."""
    return JSONResponse({"go": url})


def query(request: Request, kind: type[T]) -> T:
    try:
        return msgspec.convert(dict(request.query_params), kind, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"That address is wrong: {error}.", code="bad-address") from None


async def body(request: Request, kind: type[T]) -> T:
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > _LARGEST_BODY:
            raise HTTPException(413, "That is over 64 MiB. Save it as a file, and name the file.")
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"The request is malformed: {error}. Reload the page.", code="stale-page"
        ) from None


def _language(request: Request) -> str:
    chosen = request.cookies.get("lowtide-language") or request.headers.get("accept-language", "")
    return Phrasebook(chosen).language


def _when(moment: float) -> str:
    then, now = time.localtime(moment), time.localtime()
    shape = "%H:%M" if then[:3] == now[:3] else "%m-%d %H:%M" if then[0] == now[0] else "%Y-%m-%d"
    return time.strftime(shape, then)


@cache
def _environment(language: str) -> Environment:
    environment = templates_in(Path(__file__).with_name("templates"))
    environment.filters |= {
        "markdown": markup.markdown,
        "marked": markup.marked,
        "numbered": hunks.numbered,
        "spelled_out": spelled_out,
        "plain": without_escapes,
        "line": one_line,
        "json": lambda value: msgspec.json.encode(value).decode(),
        "when": _when,
        "host": lambda url: urlsplit(url).netloc.rpartition("@")[2],
        "kind": lambda event: type(event).__name__,
        "subject": calls.subject,
        "arguments": calls.arguments,
        "untagged": plan_mode.untagged,
        "files_among": changes.files_among,
        "named": changes.named,
        "signed": hunks.count,
        "todos": todos_in,
        "text_of": recall.text_of,
    }
    say = PagePhrasebook(language)
    environment.globals |= {"say": say, "insight": macros(say), "wording": wording}
    environment.globals |= {"gauge": gauge, "MODES": MODES, "APIS": APIS}
    return environment
