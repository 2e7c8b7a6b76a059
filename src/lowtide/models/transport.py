"""HTTP to one server over kept-alive connections. httpcore2 starts quicker than httpx2."""

import os
import re
import ssl
from binascii import b2a_base64
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from urllib.parse import SplitResult, quote, unquote, urlsplit

import httpcore2

from lowtide.core.errors import ModelError, UsageError
from lowtide.models.faults import refusal

_CONNECT_SECONDS = 15
_KEEPALIVE_SECONDS = 60  # routers forget idle connections without telling either end
_MAX_ERROR_BYTES = 1 << 20
_PROXY_VARIABLES = ("https_proxy", "http_proxy", "all_proxy")


class Unreachable(ModelError):
    """No connection could be made."""


class Transport:
    def __init__(self, base_url: str, headers: Mapping[str, str], idle_seconds: float) -> None:
        self._base = _parse(base_url, "baseURL", ("http", "https"))
        host = self._base.netloc.rpartition("@")[2]
        self.origin = f"{self._base.scheme}://{host}"
        self.path = self._base.path.rstrip("/")
        self.answered = False
        self._headers = {"host": host, **_login(self._base)} | {
            name.lower(): _header_value(name, value) for name, value in headers.items()
        }
        self._idle = idle_seconds
        self._proxy = _proxy_for(self._base)
        self._pool = httpcore2.AsyncConnectionPool(
            ssl_context=_tls() if self._base.scheme == "https" else None,
            proxy=self._proxy,
            max_connections=None,
            keepalive_expiry=_KEEPALIVE_SECONDS,
        )

    async def stream(
        self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> AsyncGenerator[bytes]:
        """POST `body`, or GET, and yield the answer. To stop early closes the connection."""
        query = f"?{self._base.query}" if self._base.query else ""
        timeout = {"connect": _CONNECT_SECONDS, "read": self._idle, "write": self._idle}
        try:
            async with self._pool.stream(
                "GET" if body is None else "POST",
                self.origin + quote(path + query, safe="/%?&=:@+,"),
                headers=[*self._headers.items(), *(headers or {}).items()],
                content=body,
                extensions={"timeout": timeout},
            ) as response:
                self.answered = True
                refused = bytearray()
                async with aclosing(response.aiter_stream()) as chunks:
                    async for chunk in chunks:
                        if response.status == 200:
                            yield chunk
                            continue
                        refused += chunk
                        if len(refused) > _MAX_ERROR_BYTES:
                            break
                if response.status != 200:
                    raise refusal(response.status, bytes(refused), _by_name(response.headers))
        except (httpcore2.ConnectError, httpcore2.ConnectTimeout, httpcore2.ProxyError) as error:
            through = " through the proxy" if self._proxy else ""
            raise Unreachable(f"{self.origin}{through} ({_cause(error)})", "network") from error
        except httpcore2.TimeoutException as error:
            raise ModelError(f"nothing came for {self._idle:g} s", "stalled") from error
        except (httpcore2.NetworkError, httpcore2.ProtocolError) as error:
            raise ModelError(_cause(error), "network") from error

    async def aclose(self) -> None:
        await self._pool.aclose()


def _parse(url: str, setting: str, schemes: tuple[str, ...]) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", parts.netloc):
        raise UsageError(f"{setting} is not a usable URL. Write it as http(s)://HOST[:PORT]/PATH.")
    return parts


def _login(url: SplitResult) -> dict[str, str]:
    if not (url.username or url.password):
        return {}
    login = unquote(f"{url.username}:{url.password or ''}").encode()
    return {"authorization": f"Basic {b2a_base64(login, newline=False).decode()}"}


def _tls() -> ssl.SSLContext:
    try:
        return httpcore2.default_ssl_context()
    except OSError as error:
        raise UsageError(f"Cannot load certificates ({error}). Check SSL_CERT_FILE.") from error


def _header_value(name: str, value: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise UsageError(f"{name!r} cannot be the name of an HTTP header. Mend it in `headers`.")
    if not (value.isascii() and value.isprintable()):
        raise UsageError(
            f"The header {name} has a line break or a character outside ASCII."
            " Mend it in `headers`."
        )
    return value.strip()


def _proxy_for(url: SplitResult) -> httpcore2.Proxy | None:
    if re.fullmatch(r"localhost|127(\.\d+){3}|::1", url.hostname or ""):
        return None
    if not any(name in os.environ or name.upper() in os.environ for name in _PROXY_VARIABLES):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    setting = f"The proxy in {url.scheme.upper()}_PROXY or ALL_PROXY"
    proxy = _parse(address if "://" in address else f"http://{address}", setting, ("http", "https"))
    login = (unquote(proxy.username or "").encode(), unquote(proxy.password or "").encode())
    return httpcore2.Proxy(
        f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}", auth=login if any(login) else None
    )


def _by_name(headers: list[tuple[bytes, bytes]]) -> dict[str, str]:
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in headers}


def _cause(error: BaseException) -> str:
    """The innermost reason, since the outer ones say only that every attempt failed."""
    reason = "timed out" if isinstance(error, httpcore2.TimeoutException) else "connection closed"
    inner: BaseException | None = error
    while inner is not None and not isinstance(inner, TimeoutError):
        if isinstance(inner, ConnectionRefusedError):
            return "connection refused"
        reason = str(inner) or reason
        grouped = inner.exceptions[0] if isinstance(inner, BaseExceptionGroup) else None
        wrapped = next((arg for arg in inner.args if isinstance(arg, BaseException)), None)
        inner = grouped or wrapped or inner.__cause__
    return reason
