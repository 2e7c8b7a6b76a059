"""A gateway's life on a port."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from lowtide.core.errors import UsageError
from lowtide.gateway.app import GatewayApp


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UsageError(
            f"Cannot listen on {host} port {port}: {reason}. Try --port 0, or another --host."
        ) from None
    # Its connections inherit this. Without it a small chunk may wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(proxy: GatewayApp, listener: socket.socket, grace: int) -> AsyncIterator[None]:
    """At the end, open responses have `grace` seconds to finish."""
    config = uvicorn.Config(
        proxy,
        interface="asgi3",
        lifespan="off",
        http="h11",  # httptools drops the body of a request that offers an upgrade, as Java's do
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,  # a path may hold the token, and a query a key
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=620,  # longer than a client's, or a request may meet a closing socket
        timeout_graceful_shutdown=grace,
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await running


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """What a signal means is the caller's to say: under `wrap`, Ctrl+C is the client's."""
        yield
