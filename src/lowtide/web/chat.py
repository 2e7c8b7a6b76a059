"""The chat page: its transcript, its originals, and the controls of a running turn."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct, to_builtins
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from lowtide.context import recall
from lowtide.core.errors import UsageError
from lowtide.core.events import Attempt, Image, Reply, Result, User
from lowtide.plugins import Question
from lowtide.plugins.permissions import Approval, Decision, Denial
from lowtide.store.session import Session
from lowtide.web import drafts, stream, transcript
from lowtide.web.asides import Answered
from lowtide.web.live import LiveParts
from lowtide.web.render import body, fragment, hub_of, macros_of, page, query
from lowtide.web.watched import WatchedSession

_PAGE_TOKENS = 6_000
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class _Place(Struct):
    offset: Annotated[int, Meta(ge=0, lt=1 << 60)] = 0
    step: int = 0  # the reply that made the call


class _Answered(Struct):
    ask: str
    answer: Decision
    reason: str = ""


class _Replied(Struct):
    ask: str
    value: str = ""
    cancel: bool = False


class _Withdrawn(Struct):
    seq: int
    discard: bool = False


def _watched(request: Request) -> WatchedSession:
    return hub_of(request).watch(request.path_params["session"])


async def show(request: Request) -> Response:
    watched = _watched(request)
    start, entries = transcript.page_before(watched.path, watched.end, watched.asides)
    return page(
        request,
        "chat.html",
        watched=watched,
        leaf=macros_of(request, "conversation.html").leaf(watched, start, entries),
        live=LiveParts(request, watched).render(),
        draft=drafts.read(drafts.file_of(hub_of(request).settings.home, watched)),
    )


async def earlier(request: Request) -> Response:
    watched = _watched(request)
    end = min(query(request, _Place).offset, watched.end)
    start, entries = transcript.page_before(watched.path, end, watched.asides)
    return fragment(macros_of(request, "conversation.html").leaf(watched, start, entries))


async def original(request: Request) -> Response:
    """One page of all that an event put in the context, whatever has become of it since."""
    watched, seq, place = _watched(request), request.path_params["seq"], query(request, _Place)
    part = await asyncio.to_thread(recall.page, watched.reader, seq, place.offset, _PAGE_TOKENS)
    event, step = watched.reader.find(seq), watched.reader.find(place.step)
    entry = event and transcript.Entry(event, step if isinstance(step, Reply) else None)
    draw = macros_of(request, "conversation.html").original
    subagent = None
    if isinstance(event, Result) and event.tool == "subagent":
        subagent = await asyncio.to_thread(_subagent_of, watched.reader, event)
    return fragment(draw(watched, entry, place.offset, part, subagent))


def _subagent_of(session: Session, result: Result) -> str | None:
    """The session that did the work of a call."""
    booked = [
        event.session
        for event in session.events(["subagent", result.call])
        if isinstance(event, Attempt) and event.call == result.call and event.seq < result.seq
    ]
    return booked[-1] if booked else None


async def diff(request: Request) -> Response:
    """All of a result's diff, whose start the transcript shows."""
    event = _watched(request).reader.find(request.path_params["seq"])
    hunks = event.hunks if isinstance(event, Result) else []
    return fragment(macros_of(request, "diff.html").whole(hunks))


async def compared(request: Request) -> Response:
    """Likewise for what a command has shown."""
    for aside in _watched(request).asides:
        if isinstance(aside.event, Answered) and aside.event.key == request.path_params["key"]:
            draw = macros_of(request, "diff.html").whole
            return fragment(draw(aside.event.outcome.hunks, named=True))
    raise UsageError("That output is gone. Reload the page.", code="stale-page")


async def image(request: Request) -> Response:
    reader, number = _watched(request).reader, request.path_params["number"]
    event = reader.find(request.path_params["seq"])
    images = event.images if isinstance(event, Result | User) else []
    if number >= len(images) or images[number].media_type not in _PICTURES:
        raise UsageError("There is no such image. Reload the page.", code="stale-page")
    data = await asyncio.to_thread(_bytes_of, reader, images[number])
    return Response(data, media_type=images[number].media_type)


def _bytes_of(session: Session, image: Image) -> bytes:
    stored = session.stored(image.path)
    return stored.read(0, stored.size)


async def stop(request: Request) -> Response:
    if runner := hub_of(request).runner_of(_watched(request).id):
        await runner.stop()
    return JSONResponse({})


async def retry(request: Request) -> Response:
    """Give up on a request that hangs, and send it again."""
    runner = await hub_of(request).resume(request.path_params["session"])
    await runner.stop()
    await runner.submit("/retry")
    return JSONResponse({})


async def withdraw(request: Request) -> Response:
    asked = await body(request, _Withdrawn)
    runner = await hub_of(request).resume(request.path_params["session"])
    session = runner.agent.session
    if (queued := session.view.queue.get(asked.seq)) is None:
        raise UsageError("That prompt has reached the model already.", code="delivered")
    images = [{"type": each.media_type, "data": _bytes_of(session, each)} for each in queued.images]
    runner.agent.withdraw(asked.seq)
    return JSONResponse(
        {} if asked.discard else to_builtins({"text": queued.text, "images": images})
    )


async def answer(request: Request) -> Response:
    given = await body(request, _Answered)
    explained = given.answer == "deny" and given.reason.strip()
    if runner := hub_of(request).runner_of(_watched(request).id):
        runner.answer(given.ask, Approval, Denial(given.reason) if explained else given.answer)
    return JSONResponse({})


async def reply(request: Request) -> Response:
    given = await body(request, _Replied)
    if runner := hub_of(request).runner_of(_watched(request).id):
        text = None if given.cancel else given.value.replace("\r\n", "\n")
        runner.answer(given.ask, Question, text)
    return JSONResponse({})


ROUTES = [
    Route("/chat/{session}", show),
    Route("/chat/{session}/earlier", earlier),
    Route("/chat/{session}/original/{seq:int}", original),
    Route("/chat/{session}/diff/{seq:int}", diff),
    Route("/chat/{session}/compared/{key}", compared),
    Route("/chat/{session}/image/{seq:int}/{number:int}", image),
    Route("/chat/{session}/stream", stream.respond),
    *(
        Route(f"/chat/{{session}}/{action.__name__}", action, methods=["POST"])
        for action in (stop, retry, withdraw, answer, reply)
    ),
]
