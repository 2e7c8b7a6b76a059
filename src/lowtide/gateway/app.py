"""The proxy, as an ASGI application. A response goes to the client as it comes, byte for byte."""

import asyncio
import hmac
import re
import time
from contextlib import aclosing, suppress
from urllib.parse import urlsplit

import httpx2
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from lowtide.core.errors import StorageError
from lowtide.gateway import upstream
from lowtide.gateway.clients import Headers
from lowtide.gateway.exchange import Exchange, Heard
from lowtide.gateway.formats import format_at
from lowtide.gateway.gateway import Gateway
from lowtide.gateway.upstream import BodyTooLarge, Outgoing
from lowtide.models.transport import is_loopback

TOKEN_HEADER = "x-lowtide-token"
_LONGEST_REFUSAL = 1 << 20  # bytes; a longer body is no refusal that we know


class _Left(Exception):
    """The client has closed its connection."""


class GatewayApp:
    def __init__(self, gateway: Gateway, token: str | None) -> None:
        self._gateway, self._metrics, self._token = gateway, gateway.metrics, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        path = self._admitted(scope["raw_path"].decode("latin-1"), headers)
        response: Response | None
        if "/healthz" in (path, scope["path"]):
            response = await self._health()
        elif path is None:
            advice = f"Send it in {TOKEN_HEADER}, or as the first part of the base URL's path."
            response = self._refusal(401, "authentication_error", f"It needs its token. {advice}")
        elif self._token is None and not _is_for_loopback(headers.get("host", "localhost")):
            # A web page can point its own name at this machine, and so reach a keyless upstream.
            advice = "Use 127.0.0.1, or give the gateway a token."
            response = self._refusal(403, "permission_error", f"That is not its host. {advice}")
        elif path == "/metrics":
            response = PlainTextResponse(self._metrics.page())
        elif headers.get("upgrade", "").lower() == "websocket":
            response = _error(426, "invalid_request_error", "It serves no WebSocket. Use HTTP.")
        else:
            response = None
            with self._metrics.open.track_inprogress(), suppress(_Left):
                response = await self._proxy(scope, path, headers, receive, send)
        if response:
            await response(scope, receive, send)

    def _admitted(self, path: str, headers: Headers) -> str | None:
        """The path without the token, or None if the token is due and not there."""
        if self._token is None:
            return path
        token, (first, slash, rest) = self._token.encode(), path[1:].partition("/")
        if hmac.compare_digest(first.encode(), token):
            return slash + rest
        return path if hmac.compare_digest(headers.get(TOKEN_HEADER, "").encode(), token) else None

    async def _health(self) -> Response:
        """Without its store a gateway still forwards, so it must stay in its load balancer."""
        try:
            await self._gateway.store.check()
        except (StorageError, OSError):
            return JSONResponse({"status": "degraded", "store": "down"})
        return JSONResponse({"status": "ok", "store": "up"})

    async def _proxy(
        self, scope: Scope, path: str, headers: Headers, receive: Receive, send: Send
    ) -> Response | None:
        """Returns our own answer, if the client is not to get the upstream's."""
        if (url := self._url(path, scope["query_string"].decode("latin-1"))) is None:
            return self._refusal(404, "not_found_error", "No upstream serves this path.")
        forwarded = upstream.for_the_next_hop(scope["headers"], request=True)
        try:
            exchange = await self._gateway.begin(
                format_at(path) if scope["method"] == "POST" else None,
                Outgoing(scope["method"], url, forwarded, await _body(receive, headers)),
                headers,
            )
        except BodyTooLarge:
            limit = f"A request may have {upstream.MOST_BYTES >> 20} MiB, packed or unpacked."
            return self._refusal(413, "request_too_large", f"{limit} Compact the conversation.")

        heard = Heard()
        relaying = asyncio.ensure_future(self._relay(exchange, heard, send))
        leaving = asyncio.ensure_future(receive())  # once the body is read, only that is left
        try:
            await asyncio.wait([relaying, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            relaying.cancel()
            await asyncio.wait([relaying])
        failure = None if relaying.cancelled() else relaying.result()
        # Before the response ends, so that the next request finds the reply in the log.
        self._metrics.response(await exchange.end(heard))
        if heard.ending in ("whole", "error"):
            await send({"type": "http.response.body"})
        # A response that is left unfinished breaks the client's connection, as ours was broken.
        return failure

    async def _relay(self, exchange: Exchange, heard: Heard, send: Send) -> Response | None:
        try:
            while True:
                heard.started = time.monotonic()
                async with aclosing(
                    await self._gateway.upstream.send(exchange.outgoing)
                ) as response:
                    chunks, held = response.aiter_raw(), b""
                    if response.status_code in (400, 413) and exchange.may_mend:
                        async for chunk in chunks:
                            if len(held := held + chunk) > _LONGEST_REFUSAL:
                                break
                        if await exchange.mend(response, held):
                            continue
                    exchange.release()
                    heard.response = response
                    headers = upstream.for_the_next_hop(response.headers.raw, request=False)
                    if exchange.is_logged:  # so that the response ends only when we end it
                        headers = [each for each in headers if each[0] != b"content-length"]
                    status = response.status_code
                    await send(
                        {"type": "http.response.start", "status": status, "headers": headers}
                    )
                    while chunk := held or await anext(chunks, b""):
                        await send({"type": "http.response.body", "body": chunk, "more_body": True})
                        held = b""
                        if exchange.is_logged:
                            heard.add(chunk)
                    heard.ending = "whole" if response.status_code < 400 else "error"
                    return None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            if heard.response:
                heard.ending = "broken"
                return None
            heard.ending, host = "unreachable", urlsplit(exchange.outgoing.url).netloc
            # A protocol error may quote a header, and so a key.
            cause = str(error) if isinstance(error, httpx2.NetworkError) else ""
            return _error(
                502, "api_error", f"No answer from {host}: {cause or type(error).__name__}."
            )

    def _url(self, path: str, query: str) -> str | None:
        for start, base in self._gateway.bases.items():
            if f"{path}/".startswith(f"{start}/"):
                return upstream.joined(base, path.removeprefix(start)) + (query and f"?{query}")
        return None

    def _refusal(self, status: int, kind: str, message: str) -> Response:
        self._metrics.request("refused")
        return _error(status, kind, message)


def _is_for_loopback(host: str) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host).strip("[]"))


async def _body(receive: Receive, headers: Headers) -> bytes:
    if int(headers.get("content-length", 0)) > upstream.MOST_BYTES:
        raise BodyTooLarge
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise _Left
        chunks.append(message["body"])
        if (size := size + len(message["body"])) > upstream.MOST_BYTES:
            raise BodyTooLarge
        if not message["more_body"]:
            return b"".join(chunks)


def _error(status: int, kind: str, message: str) -> Response:
    """In a form that the clients of all three formats show."""
    error = {"type": kind, "message": f"lowtide's gateway: {message}"}
    return JSONResponse({"type": "error", "error": error}, status)
