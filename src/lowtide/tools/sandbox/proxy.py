"""A sandboxed command's one way out: an HTTP proxy that asks the user by host name.

Each command has its own, on the session's loopback, so that we know which command wanted what.
TLS passes through unread.
"""

import asyncio
import time
from contextlib import suppress
from urllib.parse import urlsplit

import h11
from msgspec import Struct

from lowtide.core.addresses import Address, address_of, host_name, is_public
from lowtide.core.errors import LowtideError
from lowtide.plugins import Approval, Host
from lowtide.plugins.permissions import Declined
from lowtide.tools.hosts import Hosts, UnknownHost
from lowtide.tools.sandbox.loopback import Loopback, Stream, copy, join
from lowtide.tools.sandbox.user_proxy import UserProxy

_CONNECT_SECONDS = 10
_MOST_HOSTS = 100  # for one command
_MOST_NOTES = 10
_CHUNK = 1 << 16
_FOR_ONE_HOP = (b"host", b"connection", b"proxy-connection", b"proxy-authorization", b"expect")


class Target(Struct, frozen=True):
    name: str
    port: int
    path: str | None  # None for a tunnel

    @property
    def authority(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port == 80 else f"{name}:{self.port}"


def target_of(method: bytes, written: bytes) -> Target:
    """Where a request to a proxy is bound. Raises `ValueError` if it names no host."""
    tunnel = method == b"CONNECT"
    url = urlsplit(f"//{written.decode()}" if tunnel else written.decode())
    port = url.port or (None if tunnel else 80)
    if not url.hostname or not port or url.scheme not in ("", "http"):
        raise ValueError("expected CONNECT HOST:PORT or an http URL")
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    return Target(host_name(url.hostname), port, None if tunnel else path)


class Proxy:
    """Adds to `notes` what kept the command from a host."""

    def __init__(self, host: Host, command: str, loopback: Loopback, notes: list[str]) -> None:
        self._host, self._command, self._loopback = host, command, loopback
        self._hosts = Hosts(host)
        self._notes = notes
        self._questions: dict[str, asyncio.Task[str | None]] = {}  # each gives its refusal
        self._waited, self._waiting_since = 0.0, 0.0

    def waited(self) -> float:
        """The seconds for which the command has had a question open."""
        return self._waited + (time.monotonic() - self._waiting_since if self._open() else 0)

    async def hear_out(self) -> None:
        """A client may give up before the user answers. The answer still counts."""
        for name, question in self._open().items():
            late = f"{name} was allowed after the command had stopped waiting. Run it again."
            self._note(await question or late)

    def close(self) -> None:
        for question in self._questions.values():
            question.cancel()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = h11.Connection(h11.SERVER)
        try:
            if not isinstance(request := await _next_event(client, reader), h11.Request):
                return
            target = target_of(request.method, request.target)
        except (h11.ProtocolError, ValueError) as error:
            _answer(writer, "400 Bad Request", f"lowtide's proxy cannot read this: {error}")
            return
        try:
            server, forwarder = await self._reach(target)
        except (LowtideError, OSError) as error:
            self._refuse(writer, target, error)
            return
        if target.path is None:
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server[1].write(client.trailing_data[0])
            await join((reader, writer), server)
            return
        if client.they_are_waiting_for_100_continue:
            writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        head = _forwarded(request, target, forwarder)
        sending = asyncio.create_task(_send_one(head, client, reader, server[1]))
        try:
            await copy(server[0], writer)
        finally:
            sending.cancel()
            server[1].close()

    async def _reach(self, target: Target) -> tuple[Stream, UserProxy | None]:
        """A connection, and the user's proxy if that is to be sent the request itself."""
        name, port = target.name, target.port
        if (given := address_of(name)) and given.is_loopback:
            with suppress(OSError):
                return await self._loopback.connect(port), None
        if approval := self._hosts.approval(name, port, tool="bash", action=self._command):
            await self._ask(approval)
        scheme = "https" if target.path is None else "http"
        environment = self._host.settings.environment
        user_proxy = UserProxy.chosen(environment, scheme=scheme, name=name, port=port)
        try:
            addresses = await self._hosts.addresses(name, port)
        except UnknownHost:
            if user_proxy is None:
                raise
            addresses = []
        if user_proxy is None or not all(map(is_public, addresses)):
            return await _connect(addresses, port), None
        async with asyncio.timeout(3 * _CONNECT_SECONDS):
            if target.path is not None and user_proxy.speaks_http:
                return await user_proxy.connect(), user_proxy
            return await user_proxy.tunnel(name, port), None

    async def _ask(self, approval: Approval) -> None:
        """Once for each host and command, however many connections it makes."""
        name = approval.subject
        if self._host.permissions.covers(approval):
            return
        if name not in self._questions:
            if len(self._questions) >= _MOST_HOSTS:
                raise Declined(f"Refused: one command may ask for {_MOST_HOSTS} hosts.")
            if not self._open():
                self._waiting_since = time.monotonic()
            self._questions[name] = asyncio.create_task(self._refusal(approval))
        if refusal := await asyncio.shield(self._questions[name]):
            raise Declined(refusal)

    async def _refusal(self, approval: Approval) -> str | None:
        permissions, name = self._host.permissions, approval.subject
        try:
            await permissions.require(approval)
        except Declined:
            if permissions.ask:
                return f"The user declined the connection to {name}. Do not try it another way."
            return f"{name} is not an allowed host, and nobody can be asked. {approval.remedy}"
        except (LowtideError, OSError) as error:
            return f"The rule for {name} was not saved: {error}"
        finally:
            if len(self._open()) == 1:
                self._waited = self.waited()
        return None

    def _open(self) -> dict[str, asyncio.Task[str | None]]:
        return {name: task for name, task in self._questions.items() if not task.done()}

    def _refuse(self, writer: asyncio.StreamWriter, target: Target, error: Exception) -> None:
        note, status = str(error), "403 Forbidden"  # which package managers do not retry
        if isinstance(error, OSError):
            cause = str(error) or "it did not answer in time"
            note, status = f"Cannot connect to {target.authority}: {cause}.", "502 Bad Gateway"
        self._note(note)
        _answer(writer, status, note)

    def _note(self, note: str) -> None:
        if note not in self._notes and len(self._notes) < _MOST_NOTES:
            self._notes.append(note)


async def _next_event(client: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := client.next_event()) is h11.NEED_DATA:
        client.receive_data(await reader.read(_CHUNK))
    return event


async def _connect(addresses: list[Address], port: int) -> Stream:
    async def at(address: Address) -> Stream:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await asyncio.open_connection(str(address), port)

    for address in addresses[:-1]:
        with suppress(OSError):
            return await at(address)
    return await at(addresses[-1])


def _forwarded(request: h11.Request, target: Target, user_proxy: UserProxy | None) -> h11.Request:
    kept = [pair for pair in request.headers.raw_items() if pair[0].lower() not in _FOR_ONE_HOP]
    headers = [(b"Host", target.authority.encode()), *kept, (b"Connection", b"close")]
    where = target.path or "/"
    if user_proxy:
        where, headers = f"http://{target.authority}{where}", headers + user_proxy.headers()
    return h11.Request(method=request.method, target=where, headers=headers)


async def _send_one(
    head: h11.Request,
    client: h11.Connection,
    reader: asyncio.StreamReader,
    server: asyncio.StreamWriter,
) -> None:
    """Pass on one request and no more: the next might be for a host that nobody allowed."""
    onward, event = h11.Connection(h11.CLIENT), object()
    with suppress(OSError, h11.ProtocolError):
        server.write(onward.send(head))
        while not isinstance(event, h11.EndOfMessage):
            if isinstance(event := await _next_event(client, reader), h11.Data | h11.EndOfMessage):
                server.write(onward.send(event))
                await server.drain()
        if not await reader.read(1):
            return
    server.close()


def _answer(writer: asyncio.StreamWriter, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
    writer.write(f"{head}Connection: close\r\n\r\n".encode() + body)
