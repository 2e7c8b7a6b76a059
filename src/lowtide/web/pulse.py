"""One stream for all tabs: which sessions work or wait, and what is worth a notification."""

import asyncio
import json
from collections.abc import AsyncIterator

from msgspec import Struct, to_builtins
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from lowtide.web.render import hub_of, macros_of, phrasebook_of, side_bar

_POLL = 0.25  # seconds


class _Alert(Struct):
    session: str
    heading: str
    ended: bool


async def respond(request: Request) -> Response:
    return StreamingResponse(_messages(request), media_type="text/event-stream")


async def _messages(request: Request) -> AsyncIterator[str]:
    hub, shown, alerted = hub_of(request), None, _alerts(request)
    while not hub.closing:
        alerts = _alerts(request)
        fresh = [alert for key, alert in alerts.items() if key not in alerted]
        states = [(each.watched.id, each.state, each.turns) for each in hub.runners]
        if fresh or states != shown:
            message = {
                "recent": macros_of(request, "rail.html").recent(**side_bar(hub)),
                "asking": [each.watched.id for each in hub.runners if each.state == "asking"],
                "alerts": to_builtins(fresh),
            }
            yield f"data: {json.dumps(message)}\n\n"
        shown, alerted = states, alerts
        await asyncio.sleep(_POLL)


def _alerts(request: Request) -> dict[str, _Alert]:
    """Each has a key of its own, so that it is given once."""
    say, found = phrasebook_of(request), {}
    for runner in hub_of(request).runners:
        session = runner.watched.id
        for key in runner.asks:
            found[key] = _Alert(session, heading=say("needs-you"), ended=False)
        if end := runner.long_turn_end:
            heading = say(f"turn-{end.outcome}")
            found[f"{session}/{end.seq}"] = _Alert(session, heading=heading, ended=True)
    return found


ROUTES = [Route("/pulse", respond)]
