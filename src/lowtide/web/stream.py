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
from lowtide.core.events import Result
from lowtide.web import transcript
from lowtide.web.render import hub_of, parts, query
from lowtide.web.room import Room

_POLL = 1.0  # seconds; a session that another process writes wakes nobody here
_FRAME = 0.04
_REST = 4  # times as long as a message took to make, so that a long draft cannot hog the loop


class _Cursor(Struct):
    offset: Annotated[int, Meta(ge=0, lt=1 << 60)]
    asides: Annotated[int, Meta(ge=0)]
    chat: bool = False  # the stats tab only needs to know that something happened


class Live:
    """The parts of the chat page that are replaced as a whole, by the id of their element."""

    def __init__(self, request: Request, room: Room) -> None:
        self._macros, self._room = parts(request, "live.html"), room
        self._options = hub_of(request).options
        self._seq, self._logged = -1, dict[str, str]()

    def parts(self) -> dict[str, str]:
        macros, room, driver = self._macros, self._room, self._room.driver
        if self._seq != room.view.seq:
            self._seq = room.view.seq
            self._logged = {
                "title": macros.title(room),
                "gauge": macros.tide(room.view),
                "queue": macros.queue(room),
            }
        mode = driver.agent.permissions.mode if driver else self._options.permission_mode
        return self._logged | {
            "draft": macros.draft(driver, room.view),
            "status": macros.status(driver),
            "asks": macros.asks(driver, room),
            "mode": macros.mode(mode),
        }


async def respond(request: Request) -> Response:
    room, cursor = hub_of(request).room(request.path_params["session"]), query(request, _Cursor)
    cursor.asides = min(cursor.asides, len(room.asides))  # the room may be a newer one
    return StreamingResponse(_messages(request, room, cursor), media_type="text/event-stream")


async def _messages(request: Request, room: Room, cursor: _Cursor) -> AsyncIterator[str]:
    hub, live, sent = hub_of(request), Live(request, room), dict[str, Any]()
    room.watchers += 1
    try:
        while not hub.closing:
            changed, started = room.changed, time.monotonic()
            try:
                message = _advance(request, room, cursor)
                state = _state(room) | (live.parts() if cursor.chat else {})
            except (OSError, LowtideError):  # deleted or damaged: the next page says which
                await hub.settled()
                message, state = _ending(room, cursor), {}
            if fresh := {key: value for key, value in state.items() if sent.get(key) != value}:
                message["state"], sent = fresh, state
            took = time.monotonic() - started
            if message:
                message["cursor"] = {"offset": cursor.offset, "asides": cursor.asides}
                yield f"data: {json.dumps(message)}\n\n"
            if "go" in message:
                return
            await asyncio.sleep(max(_FRAME, _REST * took))
            if cursor.offset >= room.end:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _POLL)
    finally:
        room.watchers -= 1


def _advance(request: Request, room: Room, cursor: _Cursor) -> dict[str, Any]:
    room.follow()
    unseen = room.asides[cursor.asides :]
    if any(aside.moved for aside in unseen):
        return _ending(room, cursor)
    if not cursor.chat:
        cursor.offset, cursor.asides = room.end, len(room.asides)
        return {}
    cursor.offset, rows = transcript.page_after(room.path, cursor.offset, unseen)
    cursor.asides += sum(isinstance(row.event, transcript.Aside) for row in rows)
    return {"rows": parts(request, "conversation.html").listed(room, rows)} if rows else {}


def _ending(room: Room, cursor: _Cursor) -> dict[str, Any]:
    moves = [aside.text for aside in room.asides[cursor.asides :] if aside.moved]
    if moves:
        return {"go": f"chat/{moves[-1]}"}
    return {"go": f"chat/{room.id}" if room.path.exists() else "./"}


def _state(room: Room) -> dict[str, Any]:
    view, driver = room.view, room.driver
    return {
        "seq": view.seq,
        "held": driver is not None,
        "busy": bool(driver and driver.busy),
        "asking": bool(driver and driver.asks),
        "checkpoint": view.checkpoint.seq if view.checkpoint else 0,
        "folded": view.checkpoint.through if view.checkpoint else 0,
        "cut": [item.seq for item in view.items if isinstance(item, Result) and item.cut],
    }
