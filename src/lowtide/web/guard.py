"""Who may talk to the server, and what a browser may do with its answers.

The token is the first segment of every path. A cookie would be sent to every other port of
127.0.0.1 as well, and on requests that other pages forge; a path goes nowhere by itself.
"""

import re
from secrets import compare_digest, token_urlsafe

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, for the sake of `ssh -L`
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'"
    ),
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}
_NO_TOKEN = "Open the URL that `lowtide web` printed.\n请打开 `lowtide web` 输出的网址。\n"


class Guard:
    def __init__(self, application: ASGIApp, first_page: str) -> None:
        self._application, self._first_page = application, first_page
        self.token = token_urlsafe(24)
        self._ticket: str | None = None

    def ticket(self) -> str:
        """A token that works once, for a browser's command line, which other users can read."""
        self._ticket = token_urlsafe(24)
        return self._ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        static = scope["path"].startswith(f"/{self.token}/static/")  # a new run has new paths
        caching = "private, max-age=86400" if static else "no-store"

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS | {"cache-control": caching})
            await send(message)

        answer = self._turn_away(Request(scope)) or self._application
        await answer({**scope, "root_path": f"/{self.token}"}, receive, send_guarded)

    def _turn_away(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not _LOOPBACK.fullmatch(host) or origin not in (None, f"http://{host}"):
            return PlainTextResponse("Only this server's own pages may call it.\n", 403)
        if _same(request.scope["path"].removeprefix("/").partition("/")[0], self.token):
            return None
        given = request.query_params.get("token", "")
        if self._ticket and _same(given, self._ticket):
            self._ticket = None
        elif not _same(given, self.token):
            return PlainTextResponse(_NO_TOKEN, 403)
        return RedirectResponse(f"/{self.token}/{self._first_page}", 303)


def _same(given: str, secret: str) -> bool:
    return compare_digest(given.encode(errors="replace"), secret.encode())
