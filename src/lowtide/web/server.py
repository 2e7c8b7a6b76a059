"""The application, and its life on a loopback port."""

import asyncio
import os
import signal
import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from lowtide.agent.options import Options
from lowtide.config.errors import SettingsError
from lowtide.core.errors import Busy, LowtideError, UsageError
from lowtide.core.text import clean
from lowtide.insight.page import STYLESHEET
from lowtide.web import chat, composer, models, plugins, pulse, sessions, setup, stats
from lowtide.web.guard import Guard
from lowtide.web.hub import Hub
from lowtide.web.render import hub_of, page, phrasebook_of

_PARTS = (sessions, composer, chat, pulse, stats, models, setup, plugins)


def run(options: Options, port: int, open_browser: bool) -> None:
    hub = Hub(options)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise UsageError(f"Cannot listen on port {port}: {reason}. Try --port 0.") from None
    with listener:
        guard = Guard(_application(hub), f"chat/{hub.first}" if hub.first else "")
        entrance = f"http://127.0.0.1:{listener.getsockname()[1]}/?token="
        print(entrance + guard.token, flush=True)
        if open_browser:  # in a thread, since a text-mode browser does not return
            url = entrance + guard.ticket()
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        asyncio.run(_Server(guard, hub).serve([listener]))


class _Server(uvicorn.Server):
    def __init__(self, guard: Guard, hub: Hub) -> None:
        config = uvicorn.Config(
            guard,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # every path holds the token
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)
        self._hub = hub

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            with suppress(ValueError):  # off the main thread
                signal.signal(signal.SIGHUP, lambda *_: setattr(self, "should_exit", True))
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._hub.aclose()  # first, since an open stream would hold the server up
        await super().shutdown(sockets)


def _application(hub: Hub) -> Starlette:
    routes = [
        *(route for part in _PARTS for route in part.ROUTES),
        Route("/static/stats.css", _stats_style),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    handlers = dict.fromkeys((LowtideError, OSError, HTTPException, Exception), _refusal)
    application = Starlette(routes=routes, exception_handlers=handlers)
    application.state.hub = hub
    return application


def _stats_style(_: Request) -> Response:
    return Response(STYLESHEET.read_bytes(), media_type="text/css")


def _refusal(request: Request, error: Exception) -> Response:
    status = 409 if isinstance(error, Busy) else 400
    if not isinstance(error, LowtideError | OSError | HTTPException):
        status, error = 500, LowtideError(repr(error))
    if isinstance(error, HTTPException):
        status = error.status_code
        error = UsageError(error.detail, code=f"http-{status}")
    say, redactor = phrasebook_of(request), hub_of(request).redactor
    answer = {"error": redactor.text(clean(say.error(error)))}
    if "text/html" in request.headers.get("accept", ""):
        return page(request, "refusal.html", status, message=answer["error"])
    if isinstance(error, LowtideError):
        answer["code"] = error.code
    if isinstance(error, SettingsError) and (owner := error.place.row or error.place.model):
        answer["field"] = f"{owner}/{error.place.key or ''}"
        answer["problem"] = redactor.text(clean(say.problem(error)))
    return JSONResponse(answer, status)
