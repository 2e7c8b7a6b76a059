"""The first page, and forking, moving, releasing and deleting a session."""

import asyncio
import shlex
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from lowtide.agent.options import Options
from lowtide.core.errors import UsageError
from lowtide.core.events import User
from lowtide.insight import sources
from lowtide.plugins.permissions import DEFAULT_MODE
from lowtide.web import drafts, search, setup
from lowtide.web.asides import Released
from lowtide.web.hub import folder_named
from lowtide.web.render import body, fragment, go, hub_of, macros_of, page, query, side_bar
from lowtide.web.watched import WatchedSession


class _Folder(Struct):
    folder: str = ""


class _Fork(Struct):
    before: Annotated[int, Meta(gt=0, lt=1 << 60)] | None = None


async def show(request: Request) -> Response:
    with suppress(UsageError):  # a broken file leaves the sessions readable; Start will name it
        hub_of(request).reload()
    return await asyncio.to_thread(_first_page, request)


def _first_page(request: Request) -> Response:
    hub, asked = hub_of(request), query(request, search.SessionQuery)
    worked_in = (listing.cwd for listing in islice(hub.sessions.listings(), 100))
    folders = dict.fromkeys([str(hub.workspace), *worked_in])
    default = hub.settings.find(hub.options.model)
    return page(
        request,
        "sessions.html",
        asked=asked,
        piece=search.find(hub.sessions, asked),
        folder=query(request, _Folder).folder or hub.workspace,
        folders=[folder for folder in folders if folder and Path(folder).is_dir()],
        mode=hub.options.permission_mode or DEFAULT_MODE,
        model=default.model.id,
        models=hub.settings.usable(),
        problem=default.error,
        offers=[] if hub.options.model or hub.settings.usable() else setup.offers(hub.settings),
        draft=drafts.read(drafts.file_of(hub.settings.home, None)),
    )


def search_on(request: Request) -> Response:
    hub, asked = hub_of(request), query(request, search.SessionQuery)
    draw, piece = macros_of(request, "listing.html").matches, search.find(hub.sessions, asked)
    return fragment(draw(asked, piece, **side_bar(hub)))


def elsewhere(request: Request) -> Response:
    """Other harnesses' logs. Finding them walks folders, so the page asks only on request."""
    own = hub_of(request).sessions
    paths = [path for path in sources.recent(own, 60) if not path.is_relative_to(own.folder)]
    found = [(str(path), path.stat().st_mtime) for path in paths[:15]]
    return fragment(macros_of(request, "figures.html").logs(found))


async def fork(request: Request) -> Response:
    """The prompt that a fork stops short of waits in its box."""
    hub, before = hub_of(request), (await body(request, _Fork)).before
    source = hub.sessions.resolve(request.path_params["session"])
    copy = await asyncio.to_thread(hub.sessions.fork, source, before)
    prompt = hub.watch(source).reader.find(before) if before else None
    if isinstance(prompt, User) and not prompt.spill:
        file = drafts.file_of(hub.settings.home, hub.watch(copy))
        drafts.write(file, "\n\n".join(filter(None, [prompt.text, drafts.read(file)])))
    return go(f"chat/{copy}")


async def move(request: Request) -> Response:
    hub, typed = hub_of(request), (await body(request, _Folder)).folder
    runner = await hub.resume(request.path_params["session"], folder_named(typed, hub.workspace))
    return go(f"chat/{runner.watched.id}")


async def release(request: Request) -> Response:
    hub = hub_of(request)
    watched = hub.watch(request.path_params["session"])
    await hub.release(watched.id)
    watched.tell(Released(_resuming_command(watched, hub.options)))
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


def _resuming_command(watched: WatchedSession, options: Options) -> str:
    words = ["lowtide", "--session", watched.id]
    if options.profile:
        words += ["--profile", options.profile]
    for patch in options.patches:
        if isinstance(patch, str | Path):
            words += ["--patch", str(Path(patch).expanduser().absolute())]
    return f"cd {shlex.quote(str(watched.folder))} && {shlex.join(words)}"


ROUTES = [
    Route("/", show),
    Route("/search", search_on),
    Route("/elsewhere", elsewhere),
    *(
        Route(f"/chat/{{session}}/{action.__name__}", action, methods=["POST"])
        for action in (fork, move, release, delete)
    ),
]
