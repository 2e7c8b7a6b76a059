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
from lowtide.web.render import hub_of, macros_of, query
from lowtide.web.runner import Runner
from lowtide.web.watched import WatchedSession

_POLL = 1.0  # seconds; a session that another process writes wakes nobody here
_FRAME = 0.04
_REST = 4  # times as long as a message took to make, so that a long draft cannot hog the loop


class _Cursor(Struct):
    offset: Annotated[int, Meta(ge=0, lt=1 << 60)]
    asides: Annotated[int, Meta(ge=0)]
    chat: bool = False  # the stats tab only needs to know that something happened


class LiveParts:
    """The parts of the chat page that are replaced as a whole, by the id of their element."""

    def __init__(self, request: Request, watched: WatchedSession) -> None:
        self._macros, self._watched = macros_of(request, "live.html"), watched
        self._hub = hub_of(request)
        self._seq, self._logged = -1, dict[str, str]()

    def parts(self) -> dict[str, str]:
        macros, watched, runner = self._macros, self._watched, self._hub.runner_of(self._watched.id)
        if self._seq != watched.view.seq:
            self._seq = watched.view.seq
            self._logged = {
                "title": macros.title(watched),
                "gauge": macros.tide(watched.view),
                "queue": macros.queue(watched),
            }
        mode = (
            runner.agent.permissions.mode
            if runner
            else self._hub.options.permission_mode or "workspace-write"
        )
        return self._logged | {
            "draft": macros.draft(runner, watched.view),
            "status": macros.status(runner),
            "asks": macros.asks(runner, watched),
            "mode": macros.mode(mode),
        }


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
                state = _state(watched, hub.runner_of(watched.id)) | (
                    live.parts() if cursor.chat else {}
                )
            except (OSError, LowtideError):  # deleted or damaged: the next page says which
                await hub.settled()
                message, state = _ending(watched, cursor), {}
            if fresh := {key: value for key, value in state.items() if sent.get(key) != value}:
                message["state"], sent = fresh, state
            took = time.monotonic() - started
            if message:
                message["cursor"] = {"offset": cursor.offset, "asides": cursor.asides}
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
    if any(aside.moved for aside in unseen):
        return _ending(watched, cursor)
    if not cursor.chat:
        cursor.offset, cursor.asides = watched.end, len(watched.asides)
        return {}
    cursor.offset, rows = transcript.page_after(watched.path, cursor.offset, unseen)
    cursor.asides += sum(isinstance(row.event, transcript.Aside) for row in rows)
    return {"rows": macros_of(request, "conversation.html").listed(watched, rows)} if rows else {}


def _ending(watched: WatchedSession, cursor: _Cursor) -> dict[str, Any]:
    moves = [aside.text for aside in watched.asides[cursor.asides :] if aside.moved]
    if moves:
        return {"go": f"chat/{moves[-1]}"}
    return {"go": f"chat/{watched.id}" if watched.path.exists() else "./"}


def _state(watched: WatchedSession, runner: Runner | None) -> dict[str, Any]:
    view = watched.view
    return {
        "seq": view.seq,
        "held": runner is not None,
        "busy": bool(runner and runner.busy),
        "asking": bool(runner and runner.asks),
        "checkpoint": view.checkpoint.seq if view.checkpoint else 0,
        "folded": view.checkpoint.through if view.checkpoint else 0,
        "cut": [item.seq for item in view.items if isinstance(item, Result) and item.cut],
    }
