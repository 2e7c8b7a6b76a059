"""The user's own proxy, which a sandboxed command's connections pass through in turn."""

import asyncio
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

from lowtide.core.addresses import HostPattern
from lowtide.core.text import one_line
from lowtide.tools.sandbox.loopback import Stream

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_SOCKS, _NO_LOGIN, _LOGIN, _CONNECT, _BY_NAME = 5, 0, 2, 1, 3
_ADDRESS_BYTES = {1: 4, 4: 16}


class UserProxy:
    def __init__(self, url: SplitResult) -> None:
        self._url = url
        self._login = [unquote(part or "").encode() for part in (url.username, url.password)]

    @classmethod
    def chosen(
        cls, environment: Mapping[str, str], *, scheme: str, name: str, port: int
    ) -> "UserProxy | None":
        """The proxy that the usual variables name for this host, if any."""

        def variable(start: str) -> str:
            return environment.get(f"{start}_proxy") or environment.get(
                f"{start.upper()}_PROXY", ""
            )

        for entry in variable("no").replace(",", " ").split():
            for spelling in (entry.lstrip("*.") or "*", f"*.{entry.lstrip('*.')}"):
                with suppress(ValueError):
                    if HostPattern.parse(spelling).has_name(name, port):
                        return None
        if not (given := variable(scheme) or variable("all")):
            return None
        with suppress(ValueError):
            url = urlsplit(given if "://" in given else f"http://{given}")
            if url.scheme in _PORTS and url.hostname and url.port != 0:
                return cls(url)
        raise OSError(f"${scheme}_proxy or $all_proxy is not an http, https or socks5 URL")

    @property
    def speaks_http(self) -> bool:
        return self._url.scheme.startswith("http")

    def headers(self) -> list[tuple[bytes, bytes]]:
        if not self._url.username:
            return []
        return [(b"Proxy-Authorization", b"Basic " + b64encode(b":".join(self._login)))]

    async def connect(self) -> Stream:
        url = self._url
        try:
            return await asyncio.open_connection(
                url.hostname, url.port or _PORTS[url.scheme], ssl=url.scheme == "https" or None
            )
        except OSError as error:
            raise OSError(f"the user's proxy at {url.hostname} does not answer: {error}") from error

    async def tunnel(self, name: str, port: int) -> Stream:
        """By name: such a proxy often routes by it, or is the only one that can look it up."""
        stream = await self.connect()
        try:
            await (self._over_http if self.speaks_http else self._over_socks)(stream, name, port)
        except BaseException as error:
            stream[1].close()
            if isinstance(error, asyncio.IncompleteReadError | asyncio.LimitOverrunError):
                raise OSError("the user's proxy hung up") from error
            raise
        return stream

    async def _over_http(self, stream: Stream, name: str, port: int) -> None:
        reader, writer = stream
        target = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
        headers = b"".join(b"%s: %s\r\n" % header for header in self.headers())
        writer.write(
            f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n".encode() + headers + b"\r\n"
        )
        status = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")[0].partition(b" ")[2]
        if not status.startswith(b"2"):
            said = one_line(status.decode(errors="replace"), 80)
            raise OSError(f"the user's proxy answered {said}")

    async def _over_socks(self, stream: Stream, name: str, port: int) -> None:
        """RFC 1928, and RFC 1929 for a log-in."""
        reader, writer = stream
        writer.write(bytes([_SOCKS, 2, _NO_LOGIN, _LOGIN]))
        _, method = await reader.readexactly(2)
        if method == _LOGIN:
            writer.write(b"\x01" + b"".join(map(_counted, self._login)))
            _, method = await reader.readexactly(2)  # 0 for success, as for no log-in
        if method != _NO_LOGIN:
            raise OSError("the user's proxy refused the log-in")
        request = bytes([_SOCKS, _CONNECT, 0, _BY_NAME])
        writer.write(request + _counted(name.encode()) + port.to_bytes(2))
        _, fault, _, kind = await reader.readexactly(4)
        if fault:
            raise OSError(f"the user's proxy answered with the SOCKS error {fault}")
        length = _ADDRESS_BYTES.get(kind) or (await reader.readexactly(1))[0]
        await reader.readexactly(length + 2)


def _counted(data: bytes) -> bytes:
    return bytes([len(data[:255])]) + data[:255]
