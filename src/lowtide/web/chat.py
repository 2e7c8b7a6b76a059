"""The chat page: its transcript, its originals, and what a user can do there."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from lowtide.context import recall
from lowtide.core.errors import UsageError
from lowtide.core.events import Reply
from lowtide.plugins.permissions import Answer
from lowtide.web import stream, transcript
from lowtide.web.render import body, fragment, go, hub_of, page, parts, query
from lowtide.web.room import Room

_PAGE_TOKENS = 6_000


class _Place(Struct):
    offset: Annotated[int, Meta(ge=0, lt=1 << 60)] = 0
    step: int = 0  # the reply that made the call


class _Said(Struct):
    text: str


class _Answered(Struct):
    ask: str
    answer: Answer


def _room(request: Request) -> Room:
    return hub_of(request).room(request.path_params["session"])


async def show(request: Request) -> Response:
    room = _room(request)
    start, rows = transcript.page_before(room.path, room.end, room.asides)
    return page(
        request,
        "chat.html",
        room=room,
        workspace=hub_of(request).workspace_of(room),
        leaf=parts(request, "conversation.html").leaf(room, start, rows),
        live=stream.Live(request, room).parts(),
    )


async def earlier(request: Request) -> Response:
    room = _room(request)
    end = min(query(request, _Place).offset, room.end)
    start, rows = transcript.page_before(room.path, end, room.asides)
    return fragment(parts(request, "conversation.html").leaf(room, start, rows))


async def original(request: Request) -> Response:
    """One page of all that an event put in the context, whatever has become of it since."""
    room, seq, place = _room(request), request.path_params["seq"], query(request, _Place)
    part = await asyncio.to_thread(recall.page, room.reader, seq, place.offset, _PAGE_TOKENS)
    event, step = room.reader.find(seq), room.reader.find(place.step)
    row = event and transcript.Row(event, step if isinstance(step, Reply) else None)
    return fragment(parts(request, "conversation.html").original(room, row, place.offset, part))


async def say(request: Request) -> Response:
    room, text = _room(request), (await body(request, _Said)).text
    if not text.strip():
        raise UsageError("The prompt is empty.")
    driver = await hub_of(request).driver(room)
    driver.submit(text)
    return JSONResponse({}) if driver.room is room else go(f"chat/{driver.room.id}")


async def commands(request: Request) -> Response:
    driver = await hub_of(request).driver(_room(request))
    listed = driver.agent.host.commands.values()
    return fragment(parts(request, "conversation.html").commands(listed))


async def stop(request: Request) -> Response:
    if driver := _room(request).driver:
        await driver.agent.interrupt()
    return JSONResponse({})


async def withdraw(request: Request) -> Response:
    driver = await hub_of(request).driver(_room(request))
    return JSONResponse({"text": "\n\n".join(driver.agent.withdraw())})


async def answer(request: Request) -> Response:
    given = await body(request, _Answered)
    if driver := _room(request).driver:
        driver.answer(given.ask, given.answer)
    return JSONResponse({})


ROUTES = [
    Route("/chat/{session}", show),
    Route("/chat/{session}/earlier", earlier),
    Route("/chat/{session}/original/{seq:int}", original),
    Route("/chat/{session}/stream", stream.respond),
    *(
        Route(f"/chat/{{session}}/{action.__name__}", action, methods=["POST"])
        for action in (say, commands, stop, withdraw, answer)
    ),
]
