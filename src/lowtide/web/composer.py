"""What the box for prompts asks of the server, on the first page and in a session."""

import asyncio
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, json, structs
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from lowtide.agent import mentions
from lowtide.core.errors import UsageError
from lowtide.core.events import Mode
from lowtide.tools.images import admit
from lowtide.web import drafts
from lowtide.web.hub import Hub, folder_named
from lowtide.web.render import body, fragment, hub_of, macros_of
from lowtide.web.runner import Runner


class _Place(Struct, kw_only=True):
    """A session, or else how a new one is to start."""

    session: str = ""
    folder: str = ""
    mode: Mode | None = None
    model: str = ""


class _Said(_Place):
    text: str
    images: list[bytes] = []
    queue: bool = False
    quiet: bool = False  # the page shows what the command does, and needs no answer
    typed: bool = False  # it is the draft, and not a button's command


class _Typing(_Place):
    before: str  # the cursor


class _Draft(Struct):
    session: str
    text: str


class _Image(Struct):
    type: str
    data: bytes


class _Attached(Struct):
    session: str
    images: list[_Image]


class Completion(Struct):
    replaces: str
    text: str
    usage: str = ""
    help: str = ""


async def say(request: Request) -> Response:
    hub, said = hub_of(request), await body(request, _Said)
    said.session = request.path_params.get("session", "")
    if not said.text.strip():
        raise UsageError("The prompt is empty.", code="empty-prompt")
    runner = await _runner(hub, said)
    draft_file = drafts.file_of(hub.settings.home, runner.watched)
    host = runner.agent.host
    images = [await asyncio.to_thread(admit, host, data) for data in said.images]
    outcome = await runner.submit(said.text, images=images, queue=said.queue, quiet=said.quiet)
    # A command that starts no turn has no use for the images, so they stay in the box.
    unsent = said.text[0] == "!" or bool(outcome and outcome.command)
    if said.typed:
        drafts.write(draft_file, "")
        if not unsent:
            drafts.write(drafts.images_of(draft_file), "")
    answer: dict[str, object] = {"unsent": unsent}
    if runner.watched.id != said.session:
        answer["go"] = f"chat/{runner.watched.id}"
    return JSONResponse(answer)


async def complete(request: Request) -> Response:
    typing = await body(request, _Typing)
    found = await _completions(await _runner(hub_of(request), typing), typing.before)
    return fragment(macros_of(request, "composer.html").completions(found))


async def draft(request: Request) -> Response:
    hub, typed = hub_of(request), await body(request, _Draft)
    drafts.write(_draft_file(hub, typed.session), hub.redactor.text(typed.text))
    return JSONResponse({})


async def attach(request: Request) -> Response:
    attached = await body(request, _Attached)
    file = drafts.images_of(_draft_file(hub_of(request), attached.session))
    drafts.write(file, json.encode(attached.images).decode() if attached.images else "")
    return JSONResponse({})


async def attachments(request: Request) -> Response:
    file = drafts.images_of(_draft_file(hub_of(request), request.query_params.get("session", "")))
    return Response(drafts.read(file) or "[]", media_type="application/json")


def _draft_file(hub: Hub, session: str) -> Path:
    watched = None
    with suppress(UsageError):  # the session is gone, and the first page takes the draft
        watched = hub.watch(session) if session else None
    return drafts.file_of(hub.settings.home, watched)


async def _runner(hub: Hub, place: _Place) -> Runner:
    if place.session:
        return await hub.resume(place.session)
    options = structs.replace(
        hub.options,
        workspace=folder_named(place.folder, hub.workspace),
        permission_mode=place.mode or hub.options.permission_mode,
        model=place.model or hub.options.model,
    )
    return await hub.start(options)


async def _completions(runner: Runner, before: str) -> list[Completion]:
    host = runner.agent.host
    if (typed := mentions.being_typed(before)) is not None:
        paths = await runner.mentions.paths(host, typed)
        ends = {path: "" if path.endswith("/") else " " for path in paths}
        return [Completion(f"@{typed}", f"@{mentions.as_written(p)}{ends[p]}") for p in paths]
    if not before.startswith("/"):
        return []
    name, space, start = before[1:].partition(" ")
    if space:
        values = host.commands[name].values() if name in host.commands else ()
        return [Completion(start, value) for value in values if value.startswith(start)]
    matching = (command for command in host.commands.values() if command.name.startswith(name))
    return [
        Completion(before, f"/{command.name} ", usage=command.usage, help=command.help)
        for command in sorted(matching, key=lambda command: command.name != name)
    ]


ROUTES = [
    Route("/new", say, methods=["POST"]),
    Route("/chat/{session}/say", say, methods=["POST"]),
    Route("/complete", complete, methods=["POST"]),
    Route("/draft", draft, methods=["POST"]),
    Route("/draft/images", attach, methods=["POST"]),
    Route("/draft/images", attachments),
]
