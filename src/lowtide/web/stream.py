"""Server-sent events that keep a tab in step with its session.

Nothing is queued for a tab. Each message is what the log has gained since the tab's cursor, and
whichever live parts now look different, so a slow, reloaded or reconnected tab misses nothing.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from lowtide.core.errors import LowtideError
from lowtide.web import transcript
from lowtide.web.asides import Moved
from lowtide.web.live import LiveParts, state_of
from lowtide.web.render import hub_of, macros_of, query
from lowtide.web.watched import WatchedSession

_POLL = 1.0  # seconds; a session that another process writes wakes nobody here
_FRAME = 0.04
_REST = 4  # times as long as a message took to make, so that a long draft cannot hog the loop


class _Cursor(Struct):
    offset: Annotated[int, Meta(ge=0, lt=1 << 60)]
    asides: Annotated[int, Meta(ge=0)]
    chat: bool = False  # the stats tab only needs to know that something happened


async def respond(request: Request) -> Response:
    watched, cursor = hub_of(request).watch(request.path_params["session"]), query(request, _Cursor)
    cursor.asides = min(cursor.asides, len(watched.asides))  # they may have been forgotten
    return StreamingResponse(_messages(request, watched, cursor), media_type="text/event-stream")


async def _messages(
    request: Request, watched: WatchedSession, cursor: _Cursor
) -> AsyncIterator[str]:
    hub, live, sent = hub_of(request), LiveParts(request, watched), dict[str, Any]()
    watched.watchers += 1
    try:
        while not hub.closing:
            changed, started = watched.changed, time.monotonic()
            try:
                message = _advance(request, watched, cursor)
                state = state_of(watched, hub.runner_of(watched.id)) | (
                    live.render() if cursor.chat else {}
                )
            except (OSError, LowtideError):  # deleted or damaged: the next page says which
                await hub.settled()
                message, state = _ending(watched, cursor), {}
            if fresh := {key: value for key, value in state.items() if sent.get(key) != value}:
                message["state"], sent = fresh, state
            took = time.monotonic() - started
            if message:
                message["cursor"] = {"offset": cursor.offset, "asides": cursor.asides}
                message["now"] = time.monotonic()
                yield f"data: {json.dumps(message)}\n\n"
            if "go" in message:
                return
            await asyncio.sleep(max(_FRAME, _REST * took))
            if cursor.offset >= watched.end:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _POLL)
    finally:
        watched.watchers -= 1


def _advance(request: Request, watched: WatchedSession, cursor: _Cursor) -> dict[str, Any]:
    watched.follow()
    unseen = watched.asides[cursor.asides :]
    if any(isinstance(aside.event, Moved) for aside in unseen):
        return _ending(watched, cursor)
    if not cursor.chat:
        cursor.offset, cursor.asides = watched.end, len(watched.asides)
        return {}
    cursor.offset, entries = transcript.page_after(watched.path, cursor.offset, unseen)
    cursor.asides += len([aside for aside in unseen if aside.at <= cursor.offset])
    if not entries:
        return {}
    return {"rows": macros_of(request, "conversation.html").rows(watched, entries)}


def _ending(watched: WatchedSession, cursor: _Cursor) -> dict[str, Any]:
    unseen = (aside.event for aside in watched.asides[cursor.asides :])
    if moves := [event.session for event in unseen if isinstance(event, Moved)]:
        return {"go": f"chat/{moves[-1]}"}
    return {"go": f"chat/{watched.id}" if watched.path.exists() else "./"}
