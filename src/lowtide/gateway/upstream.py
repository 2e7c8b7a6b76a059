"""Requests on their way to the one address that the user has stated."""

import sys
import zlib
from collections.abc import AsyncIterator, Iterable
from urllib.parse import urlsplit

import httpx2
from msgspec import Struct, structs

from lowtide.config.resolution import is_http_url
from lowtide.core.errors import UsageError
from lowtide.models.transport import connections_to

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

RawHeaders = list[tuple[bytes, bytes]]

MOST_BYTES = 128 << 20  # of a request's body, as it comes and once unpacked
_THIS_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer"
    b" transfer-encoding upgrade".split()
)
_SET_ANEW = frozenset(b"host content-length expect".split())
_CONNECTING = 30.0  # seconds. How long a reply may take is for the client to say, by leaving.


class BodyTooLarge(Exception):
    pass


class Outgoing(Struct, frozen=True):
    method: str
    url: str
    headers: RawHeaders
    body: bytes

    def with_header(self, name: bytes, value: bytes) -> "Outgoing":
        others = [header for header in self.headers if header[0] != name]
        return structs.replace(self, headers=[*others, (name, value)])

    def for_purpose(self, purpose: str) -> "Outgoing":
        return self.with_header(b"x-request-purpose", purpose.encode())

    def with_body(self, body: bytes) -> "Outgoing":
        """Another request, so that it is neither packed nor the repeat of an earlier one."""
        stale = (b"content-encoding", b"idempotency-key")
        return structs.replace(
            self, headers=[h for h in self.headers if h[0] not in stale], body=body
        )


class Upstream:
    """Stands on bare transports, which follow no redirect, keep no cookie and log no URL."""

    def __init__(self, bases: Iterable[str]) -> None:
        urls = map(httpx2.URL, bases)
        self._pools = {(url.scheme, url.netloc): connections_to(url) for url in urls}

    async def send(self, outgoing: Outgoing, silence: float | None = None) -> httpx2.Response:
        """Returns once the head has come. The caller closes the response."""
        length = [(b"content-length", b"%d" % len(outgoing.body))] if outgoing.body else []
        request = httpx2.Request(
            outgoing.method,
            outgoing.url,
            headers=[*outgoing.headers, *length],
            content=_once(outgoing.body) if outgoing.body else None,
            extensions={"timeout": httpx2.Timeout(silence, connect=_CONNECTING).as_dict()},
        )
        pool = self._pools[request.url.scheme, request.url.netloc]
        return await pool.handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


async def _once(body: bytes) -> AsyncIterator[bytes]:
    """A response holds on to its request. This way it does not hold the body too."""
    yield body


def checked(url: str) -> str:
    """`url` as the base of every request."""
    url = url.strip()
    if not (is_http_url(url) and url.isprintable()):
        raise UsageError("The upstream is not a URL. Write it like https://api.deepseek.com.")
    parts = urlsplit(url)
    if parts.username or parts.query or parts.fragment:
        raise UsageError("The upstream must hold no password and no query. Remove them.")
    return url.rstrip("/")


def joined(base: str, target: str) -> str:
    """Some clients put `/v1` in their base URL and some in the path, and either may be meant."""
    return base.removesuffix("/v1") + target if target.startswith("/v1/") else base + target


def for_the_next_hop(headers: Iterable[tuple[bytes, bytes]], *, request: bool) -> RawHeaders:
    lowered = [(name.lower(), value) for name, value in headers]
    named = b",".join(value for name, value in lowered if name == b"connection")
    dropped = _THIS_HOP | {name.strip().lower() for name in named.split(b",")}
    if request:
        dropped |= _SET_ANEW | {name for name, _ in lowered if name.startswith(b"x-lowtide-")}
    return [header for header in lowered if header[0] not in dropped]


def unpacked(body: bytes, encoding: str) -> bytes:
    """Raises `BodyTooLarge` without unpacking the rest, or `ValueError`."""
    if encoding in ("", "identity"):
        return body
    if encoding not in ("zstd", "gzip", "deflate"):
        raise ValueError("its content-encoding is unknown")
    # 47 takes a gzip or a zlib header.
    unpacker = zstd.ZstdDecompressor() if encoding == "zstd" else zlib.decompressobj(47)
    try:
        data = unpacker.decompress(body, MOST_BYTES + 1)
    except (zlib.error, zstd.ZstdError) as error:
        raise ValueError(f"it is not {encoding}") from error
    if len(data) > MOST_BYTES:
        raise BodyTooLarge
    return data


def content_of(response: httpx2.Response, raw: bytes) -> bytes:
    """The bytes that were relayed, unpacked if they were packed. Empty if they cannot be."""
    try:
        return unpacked(raw, response.headers.get("content-encoding", "").lower())
    except (ValueError, BodyTooLarge):
        return b""
