"""One bounded HTTP exchange, for the web tools."""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from lowtide.plugins import ToolError

if TYPE_CHECKING:
    import httpx2

_CONNECT_SECONDS = 10


class Fetched(Struct):
    response: "httpx2.Response"
    body: bytes
    cut: bool


@asynccontextmanager
async def limited(seconds: float, what: str) -> AsyncIterator[asyncio.Timeout]:
    """Give up after `seconds`, and turn each network fault into a result for the model."""
    if "httpx2" not in sys.modules:  # slow enough to hold up the other agents
        await asyncio.to_thread(import_module, "httpx2")
    import httpx2

    try:
        async with asyncio.timeout(seconds) as limit:
            yield limit
    except TimeoutError:
        raise ToolError(f"{what} took over {seconds:g} s and was given up.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise ToolError(f"{what} failed: {str(error) or type(error).__name__}") from error


@contextmanager
def paused(limit: asyncio.Timeout) -> Iterator[None]:
    """The time that the user takes to answer does not count."""
    loop = asyncio.get_running_loop()
    left = (limit.when() or 0) - loop.time()
    limit.reschedule(None)
    yield
    limit.reschedule(loop.time() + left)


async def exchange(
    method: str, url: "httpx2.URL | str", most: int, *, proxied: bool, **request: Any
) -> Fetched:
    """Follows no redirect, and keeps the first `most` bytes of the body once it is unpacked."""
    import httpx2

    timeout, body = httpx2.Timeout(None, connect=_CONNECT_SECONDS), bytearray()
    transport = None if proxied else httpx2.AsyncHTTPTransport()
    async with (
        httpx2.AsyncClient(
            timeout=timeout, transport=transport, headers={"user-agent": "lowtide"}
        ) as client,
        client.stream(method, url, **request) as response,
    ):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > most:
                break
    return Fetched(response, bytes(body[:most]), len(body) > most)
