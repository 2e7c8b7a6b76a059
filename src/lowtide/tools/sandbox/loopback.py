"""The loopback that a session's commands share, and our way into it.

On Linux it is a network namespace. A socket stays in the namespace where it was made, whoever
holds it, so one tiny process in there hands us blank sockets and we do the rest from outside.
"""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from lowtide.core.text import one_line

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

_START_SECONDS = 10
_CHUNK = 1 << 16
_MOST_CONNECTIONS = 256  # through one listener; more wait their turn
# Sends its namespaces, then a socket for each address family that it is sent. It ends with us.
_KEEPER = """
import _socket, posix, sys
line = _socket.socket(fileno=0)
def send(descriptor):
    rights = descriptor.to_bytes(4, sys.byteorder)
    line.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
for name in ("user", "net"):
    send(posix.open("/proc/self/ns/" + name, posix.O_RDONLY))
while family := line.recv(1):
    try:
        blank = _socket.socket(family[0])
    except OSError:
        line.send(b".")
    else:
        send(blank.fileno())
        blank.close()
"""


class Loopback:
    """The machine's own, which is all that macOS has."""

    def blank(self, family: socket.AddressFamily) -> socket.socket:
        return socket.socket(family)

    def entrance(self) -> list[str]:
        """The words that run a program on this loopback."""
        return []

    def close(self) -> None:
        pass

    def listen(self, handler: Handler, port: int = 0) -> "Listener":
        blank = self.blank(socket.AF_INET)
        try:
            blank.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            blank.bind(("127.0.0.1", port))
            blank.listen(socket.SOMAXCONN)
        except OSError:
            blank.close()
            raise
        return Listener(blank, handler)

    async def connect(self, port: int) -> Stream:
        """A server that is told to bind `localhost` may have taken either address."""
        with suppress(OSError):
            return await self._connect(socket.AF_INET, "127.0.0.1", port)
        return await self._connect(socket.AF_INET6, "::1", port)

    async def _connect(self, family: socket.AddressFamily, address: str, port: int) -> Stream:
        blank = self.blank(family)
        try:
            blank.setblocking(False)
            await asyncio.get_running_loop().sock_connect(blank, (address, port))
        except BaseException:
            blank.close()
            raise
        return await asyncio.open_connection(sock=blank)


class PrivateLoopback(Loopback):
    """Making one blocks for the start of a process, and raises `OSError` with what it said."""

    def __init__(self, *, bwrap: str, nsenter: str, environment: Mapping[str, str]) -> None:
        self._nsenter, self._namespaces = nsenter, list[int]()
        self._line, theirs = socket.socketpair()
        self._line.settimeout(_START_SECONDS)
        isolated = ["--unshare-user", "--unshare-net", "--cap-drop", "ALL", "--ro-bind", "/", "/"]
        python = [os.path.realpath(sys.executable), "-I", "-S", "-c", _KEEPER]
        with theirs:
            self._keeper = subprocess.Popen(
                [bwrap, *isolated, *python],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd="/",
                env=environment,
                start_new_session=True,
            )
        try:
            self._namespaces += (self._receive(), self._receive())
        except OSError as error:
            self._keeper.kill()
            self._line.close()
            said = self._keeper.communicate()[0].decode(errors="replace")
            raise OSError(one_line(said, 200) or str(error)) from error

    @property
    def alive(self) -> bool:
        return self._keeper.poll() is None

    def blank(self, family: socket.AddressFamily) -> socket.socket:
        self._line.send(bytes([family]))
        return socket.socket(fileno=self._receive())

    def entrance(self) -> list[str]:
        user, net = (f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in self._namespaces)
        return [self._nsenter, "--preserve-credentials", f"--user={user}", f"--net={net}"]

    def close(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)  # a forked process may hold it too
        self._line.close()
        self._keeper.kill()
        self._keeper.communicate()
        while self._namespaces:
            os.close(self._namespaces.pop())

    def _receive(self) -> int:
        _, descriptors, _, _ = socket.recv_fds(self._line, 1, 1)
        if not descriptors:
            raise OSError("the sandbox's network gave no socket")
        os.set_inheritable(descriptors[0], False)
        return descriptors[0]


class Listener:
    """Serves each connection with `handler`. Closing it ends the connections too."""

    def __init__(self, listening: socket.socket, handler: Handler) -> None:
        self.port: int = listening.getsockname()[1]
        self._socket, self._handler = listening, handler
        self._loop, self._connections = asyncio.get_running_loop(), set[asyncio.Task[None]]()
        listening.setblocking(False)
        self._resume()

    def close(self) -> None:
        self._loop.remove_reader(self._socket)
        self._socket.close()
        for connection in self._connections:
            connection.cancel()

    def _resume(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.add_reader(self._socket, self._accept)

    def _accept(self) -> None:
        try:
            accepted, _ = self._socket.accept()
        except OSError:  # out of descriptors, perhaps: do not spin
            self._loop.remove_reader(self._socket)
            self._loop.call_later(0.1, self._resume)
            return

        def ended(connection: asyncio.Task[None]) -> None:
            self._connections.remove(connection)
            if connection.cancelled():
                accepted.close()
            self._resume()

        self._connections.add(connection := asyncio.create_task(self._serve(accepted)))
        connection.add_done_callback(ended)
        if len(self._connections) >= _MOST_CONNECTIONS:
            self._loop.remove_reader(self._socket)

    async def _serve(self, accepted: socket.socket) -> None:
        with suppress(OSError):
            reader, writer = await asyncio.open_connection(sock=accepted)
            try:
                await self._handler(reader, writer)
            finally:
                writer.close()


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(_CHUNK):
        writer.write(data)
        await writer.drain()


async def join(client: Stream, server: Stream) -> None:
    """Carry bytes both ways until the server has finished. A client may finish before it."""

    async def upload() -> None:
        try:
            await copy(client[0], server[1])
            if server[1].can_write_eof():
                server[1].write_eof()
        except OSError:
            server[1].close()

    uploading = asyncio.create_task(upload())
    try:
        await copy(server[0], client[1])
    finally:
        uploading.cancel()
        server[1].close()
