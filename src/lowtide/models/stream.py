"""From the bytes of a 200 to a reply, whether the server streamed or not."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx2

from lowtide.config.document import MALFORMED
from lowtide.core.errors import ModelError
from lowtide.core.events import Reply
from lowtide.core.text import clean
from lowtide.models import wire
from lowtide.models.dialect import dialect_of
from lowtide.models.faults import refusal, reported
from lowtide.models.partial import PartialReply

_LAST_BLANK_LINE = b"\n\n"  # some servers leave it out
_ANY_REQUEST = httpx2.Request("POST", "/")  # an `EventSource` names one in its errors


async def read_into(
    partial: PartialReply, chunks: AsyncIterator[bytes], progress: Callable[[], None]
) -> None:
    """Read to the reply's last event. `progress` is called whenever `partial` may have grown."""
    opening, ended = b"", False
    async for chunk in chunks:
        if opening := chunk.lstrip():
            break

    async def body() -> AsyncIterator[bytes]:
        nonlocal ended
        yield opening
        while not partial.closed and (chunk := await anext(chunks, None)) is not None:
            yield chunk
        ended = True
        yield _LAST_BLANK_LINE

    with _understood():
        if _is_streamed(opening):
            async for event in _events(body()):
                _take(partial, event, ended)
                progress()
        else:
            partial.take_whole(_unless_error(wire.decode(await wire.joined(chunks, opening))))
            progress()


def reply_in(provider: str, body: bytes) -> Reply:
    """The reply in the whole body of a 200 from this provider, or `ModelError`."""
    partial, body, ended = dialect_of(provider).partial(), body.lstrip(), False

    def pieces() -> Iterator[bytes]:
        nonlocal ended
        yield body
        ended = True
        yield _LAST_BLANK_LINE

    with _understood():
        if _is_streamed(body):
            for event in _events(pieces()):
                _take(partial, event, ended)
        else:
            partial.take_whole(_unless_error(wire.decode(body)))
    return finished(partial)


def finished(partial: PartialReply) -> Reply:
    """The reply, once there is nothing more to read."""
    if partial.finish is None:
        raise ModelError("the stream ended before the reply did", "network", usage=partial.usage)
    with _understood():
        return partial.reply()


def _is_streamed(opening: bytes) -> bool:
    """Gateways get the content type wrong, so the first byte decides."""
    if opening.startswith(b"<"):
        raise ModelError("it answered with a web page", "invalid", status=200)
    return not opening.startswith((b"{", b"["))


def _events(body: Iterator[bytes] | AsyncIterator[bytes]) -> httpx2.EventSource:
    headers = {"content-type": "text/event-stream"}
    response = httpx2.Response(200, headers=headers, content=body, request=_ANY_REQUEST)
    return httpx2.EventSource(response, wire.MAX_EVENT_BYTES)


def _take(partial: PartialReply, event: httpx2.ServerSentEvent, at_the_end: bool) -> None:
    if partial.closed or event.data.startswith("[DONE]"):
        partial.closed = True
    elif event.event == "error":
        raise refusal(None, event.data.encode(), {})
    elif event.data:
        try:
            data = wire.decode(event.data.encode())
        except ValueError:
            if at_the_end:  # the event was cut short
                return
            raise
        partial.take(_unless_error(data))


def _unless_error(event: Any) -> Any:
    if isinstance(event, list) or event.get("error"):
        raise reported(event)
    if "error" in (event.get("type"), event.get("object")):
        raise reported(event)
    return event


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except (httpx2.SSEError, *MALFORMED) as error:
        raise ModelError(
            f"its answer is malformed ({type(error).__name__}: {clean(str(error))})", "server"
        ) from error
