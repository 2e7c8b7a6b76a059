"""The list of sessions, and making, forking, releasing and deleting them."""

import asyncio
import time
from contextlib import suppress
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from lowtide.context import recall
from lowtide.context.view import View
from lowtide.core.errors import LowtideError
from lowtide.insight import sources
from lowtide.store.sessions import Listing, Sessions
from lowtide.web.render import body, fragment, go, hub_of, macros_of, page, query

_PAGE = 30
_PATIENCE = 2.0  # seconds of searching, before the rest is left to the next page


class _Search(Struct):
    q: str = ""
    skip: Annotated[int, Meta(ge=0, lt=1 << 30)] = 0


class _Start(Struct):
    text: str = ""


class _Fork(Struct):
    before: Annotated[int, Meta(gt=0, lt=1 << 60)] | None = None


class _Entry(Struct):
    listing: Listing
    view: View | None = None  # None if the log is damaged
    match: str = ""


def show(request: Request) -> Response:
    hub, search = hub_of(request), query(request, _Search)
    entries, more = _find(hub.sessions, search)
    return page(
        request,
        "sessions.html",
        entries=entries,
        more=more,
        q=search.q,
        workspace=hub.workspace,
        problem=hub.settings.find(hub.options.model).problem,
    )


def elsewhere(request: Request) -> Response:
    """Other harnesses' logs. Finding them walks folders, so the page asks only on request."""
    own = hub_of(request).sessions
    paths = [path for path in sources.recent(own, 60) if not path.is_relative_to(own.folder)]
    found = [(str(path), path.stat().st_mtime) for path in paths[:15]]
    return fragment(macros_of(request, "figures.html").logs(found))


async def new(request: Request) -> Response:
    text = (await body(request, _Start)).text
    runner = await hub_of(request).open_runner(None)
    if text.strip():
        runner.submit(text)
    return go(f"chat/{runner.watched.id}")


async def fork(request: Request) -> Response:
    before, sessions = (await body(request, _Fork)).before, hub_of(request).sessions
    copy = await asyncio.to_thread(sessions.fork, request.path_params["session"], before)
    return go(f"chat/{copy}")


async def release(request: Request) -> Response:
    await hub_of(request).release(request.path_params["session"])
    return JSONResponse({})


async def delete(request: Request) -> Response:
    hub = hub_of(request)
    path = hub.sessions.log_of(request.path_params["session"])
    await hub.release(session_id := path.parent.name)
    if path.exists():  # an empty one went with its agent
        await asyncio.to_thread(hub.sessions.delete, session_id)
    if watched := hub.watched.pop(session_id, None):
        watched.wake()
    return go("./")


def _find(sessions: Sessions, search: _Search) -> tuple[list[_Entry], int | None]:
    """A page of the sessions that match, and how many to skip for the next page."""
    entries: list[_Entry] = []
    wanted, deadline = search.q.strip().casefold(), time.monotonic() + _PATIENCE
    for passed, listing in enumerate(islice(sessions.listings(), search.skip, None), search.skip):
        if len(entries) == _PAGE or (passed > search.skip and time.monotonic() > deadline):
            return entries, passed
        if listing.subagent:
            continue
        entry = _Entry(listing)
        named = wanted in f"{listing.title} {listing.id} {listing.cwd}".casefold()
        with suppress(LowtideError, OSError):
            session = sessions.open(listing.id, writable=False)
            entry.view = session.view
            if not named and (hits := recall.search(session, search.q)):
                entry.match = hits[0].text
        if (named or entry.match) and (entry.view is None or entry.view.items or entry.view.queue):
            entries.append(entry)
    return entries, None


ROUTES = [
    Route("/", show),
    Route("/elsewhere", elsewhere),
    Route("/new", new, methods=["POST"]),
    *(
        Route(f"/chat/{{session}}/{action.__name__}", action, methods=["POST"])
        for action in (fork, release, delete)
    ),
]
