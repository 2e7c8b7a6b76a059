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
from lowtide.web.render import body, fragment, go, hub_of, macros_of, page, query
from lowtide.web.runner import Runner
from lowtide.web.watched import WatchedSession

_PAGE_TOKENS = 6_000


class _Place(Struct):
    offset: Annotated[int, Meta(ge=0, lt=1 << 60)] = 0
    step: int = 0  # the reply that made the call


class _Said(Struct):
    text: str


class _Answered(Struct):
    ask: str
    answer: Answer


def _watched(request: Request) -> WatchedSession:
    return hub_of(request).watch(request.path_params["session"])


def _runner(request: Request) -> Runner | None:
    return hub_of(request).runner_of(_watched(request).id)


async def show(request: Request) -> Response:
    watched = _watched(request)
    start, rows = transcript.page_before(watched.path, watched.end, watched.asides)
    return page(
        request,
        "chat.html",
        watched=watched,
        workspace=hub_of(request).workspace_of(watched),
        leaf=macros_of(request, "conversation.html").leaf(watched, start, rows),
        live=stream.LiveParts(request, watched).parts(),
    )


async def earlier(request: Request) -> Response:
    watched = _watched(request)
    end = min(query(request, _Place).offset, watched.end)
    start, rows = transcript.page_before(watched.path, end, watched.asides)
    return fragment(macros_of(request, "conversation.html").leaf(watched, start, rows))


async def original(request: Request) -> Response:
    """One page of all that an event put in the context, whatever has become of it since."""
    watched, seq, place = _watched(request), request.path_params["seq"], query(request, _Place)
    part = await asyncio.to_thread(recall.page, watched.reader, seq, place.offset, _PAGE_TOKENS)
    event, step = watched.reader.find(seq), watched.reader.find(place.step)
    row = event and transcript.Entry(event, step if isinstance(step, Reply) else None)
    return fragment(
        macros_of(request, "conversation.html").original(watched, row, place.offset, part)
    )


async def say(request: Request) -> Response:
    watched, text = _watched(request), (await body(request, _Said)).text
    if not text.strip():
        raise UsageError("The prompt is empty.")
    runner = await hub_of(request).open_runner(watched)
    runner.submit(text)
    return JSONResponse({}) if runner.watched is watched else go(f"chat/{runner.watched.id}")


async def commands(request: Request) -> Response:
    runner = await hub_of(request).open_runner(_watched(request))
    listed = runner.agent.host.commands.values()
    return fragment(macros_of(request, "conversation.html").commands(listed))


async def stop(request: Request) -> Response:
    if runner := _runner(request):
        await runner.agent.interrupt()
    return JSONResponse({})


async def withdraw(request: Request) -> Response:
    runner = await hub_of(request).open_runner(_watched(request))
    return JSONResponse({"text": "\n\n".join(runner.agent.withdraw())})


async def answer(request: Request) -> Response:
    given = await body(request, _Answered)
    if runner := _runner(request):
        runner.answer(given.ask, given.answer)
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
