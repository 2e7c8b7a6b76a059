"""HTTP to one server, over kept-alive connections."""

import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from urllib.request import getproxies, proxy_bypass

import httpx2

from lowtide.core.errors import ModelError, UsageError
from lowtide.models.faults import refusal

_CONNECT_SECONDS = 15
_KEEPALIVE_SECONDS = 60  # routers forget idle connections without telling either end
_MAX_ERROR_BYTES = 1 << 20


class Unreachable(ModelError):
    """No connection could be made."""


class Transport:
    """It stands on httpx2's transport, since the client above that logs URLs, keys and all."""

    def __init__(self, base_url: str, headers: Mapping[str, str], idle_seconds: float) -> None:
        url = _parse(base_url)
        self.origin = f"{url.scheme}://{url.netloc.decode()}"
        self.path = url.raw_path.decode().partition("?")[0].rstrip("/")
        self.answered = False
        self._query = f"?{url.query.decode()}" if url.query else ""
        self._headers = {
            name.lower(): _header_value(name, value) for name, value in headers.items()
        }
        self._login = httpx2.BasicAuth(url.username, url.password) if url.userinfo else None
        self._idle = idle_seconds
        self._proxy = _proxy_for(url)
        self._http = connections_to(url)

    async def stream(
        self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> AsyncGenerator[bytes]:
        """POST `body`, or GET, and yield the answer. To stop early closes the connection."""
        try:
            response = await self._send(self._request(path, body, headers))
            self.answered = True
            refused = bytearray()
            async with aclosing(response):
                async for chunk in response.aiter_bytes():
                    if response.status_code == 200:
                        yield chunk
                        continue
                    refused += chunk
                    if len(refused) > _MAX_ERROR_BYTES:
                        break
            if response.status_code != 200:
                raise refusal(response.status_code, bytes(refused), response.headers)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            through = " through the proxy" if self._proxy else ""
            raise Unreachable(f"{self.origin}{through} ({_cause(error)})", "network") from error
        except httpx2.TimeoutException as error:
            raise ModelError(f"nothing came for {self._idle:g} s", "stalled") from error
        except httpx2.RequestError as error:
            raise ModelError(_cause(error), "network") from error

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return await self._http.handle_async_request(request)
        except (httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError):
            if not self.answered:
                raise
        # The server closed a kept connection just as we took it up. llama.cpp often does.
        return await self._http.handle_async_request(request)

    def _request(
        self, path: str, body: bytes | None, headers: Mapping[str, str] | None
    ) -> httpx2.Request:
        timeout = httpx2.Timeout(self._idle, connect=_CONNECT_SECONDS)
        request = httpx2.Request(
            "GET" if body is None else "POST",
            self.origin + path + self._query,
            headers={**self._headers, **(headers or {})},
            content=body,
            extensions={"timeout": timeout.as_dict()},
        )
        if self._login and "authorization" not in request.headers:
            return next(self._login.auth_flow(request))
        return request


def _parse(base_url: str) -> httpx2.URL:
    try:
        url = httpx2.URL(base_url.strip())
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 1 << 16:
            return url
    except (httpx2.InvalidURL, ValueError):
        pass
    problem = "baseURL is not a usable URL. Write it as http(s)://HOST[:PORT]/PATH."
    raise UsageError(problem, code="not-a-url", key="baseURL")


def _header_value(name: str, value: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        problem = f"{name!r} cannot be the name of an HTTP header. Mend it in `headers`."
        raise UsageError(problem, code="bad-header", key="headers")
    if not (value.isascii() and value.isprintable()):
        raise UsageError(
            f"The header {name} has a line break or a character outside ASCII."
            " Mend it in `headers`.",
            code="bad-header",
            key="headers",
        )
    return value.strip()


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"localhost|127(\.\d+){3}|::1", host))


def connections_to(url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
    """A pool of them, through the user's proxy if there is one for this host."""
    try:
        return httpx2.AsyncHTTPTransport(
            verify=url.scheme == "https",  # plain HTTP need not wait for certificates to load
            proxy=_proxy_for(url),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=_KEEPALIVE_SECONDS),
        )
    except OSError as error:
        raise UsageError(
            f"Cannot load certificates ({error}). Check SSL_CERT_FILE.",
            code="bad-certificates",
            error=error,
        ) from error


def _proxy_for(url: httpx2.URL) -> httpx2.Proxy | None:
    """Only the variable that applies is read, so that a wrong one beside it does no harm."""
    if is_loopback(url.host):
        return None
    proxies = getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or proxy_bypass(url.netloc.decode()):
        return None
    address = address.replace("socks://", "socks5://")  # as GNOME writes it
    try:
        return httpx2.Proxy(address if "://" in address else f"http://{address}")
    except (httpx2.InvalidURL, ValueError):
        raise UsageError(
            f"The proxy in {url.scheme.upper()}_PROXY or ALL_PROXY is not a usable URL. "
            "Write it as http://HOST:PORT or socks5://HOST:PORT.",
            code="bad-proxy",
        ) from None


def _cause(error: BaseException) -> str:
    """The innermost reason, since the outer ones say only that every attempt failed."""
    reason = "timed out" if isinstance(error, httpx2.TimeoutException) else "connection closed"
    inner: BaseException | None = error
    while inner is not None and not isinstance(inner, TimeoutError):
        if isinstance(inner, ConnectionRefusedError):
            return "connection refused"
        reason = str(inner) or reason
        grouped = inner.exceptions[0] if isinstance(inner, BaseExceptionGroup) else None
        wrapped = next((arg for arg in inner.args if isinstance(arg, BaseException)), None)
        inner = grouped or wrapped or inner.__cause__
    return reason
