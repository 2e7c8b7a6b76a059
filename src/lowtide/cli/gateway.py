"""`lowtide gateway`: the engine as a proxy for other agents."""

import asyncio
import os
import re
import signal
import socket
from urllib.parse import urlsplit

import click

from lowtide.cli.main import complain
from lowtide.cli.options import patch_option, profile_option
from lowtide.config.settings import Settings, settings_file
from lowtide.core.errors import UsageError

TOKEN_VARIABLE = "LOWTIDE_GATEWAY_TOKEN"
_SUMMED = 50
_GRACE = 20  # seconds for open responses to finish; Kubernetes allows 30

observe_option = click.option(
    "--observe", is_flag=True, help="Change nothing; report what would have been saved."
)


@click.command()
@click.option("--upstream", metavar="URL", help="Default: the first listed model's baseURL.")
@click.option("--host", default="127.0.0.1", help=f"Off loopback, set {TOKEN_VARIABLE}.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: 0, a free one.")
@click.option(
    "--store",
    metavar="URL",
    envvar="LOWTIDE_GATEWAY_STORE",
    show_envvar=True,
    help="A postgresql:// URL. Default: the home's sessions.",
)
@click.option(
    "--keep-days",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="Delete conversations that have been idle for N days. Default: keep them.",
)
@observe_option
@profile_option
@patch_option
@click.option("--mcp", is_flag=True, help="Be the MCP server that gives a client `recall`.")
def command(
    upstream: str | None,
    host: str,
    port: int,
    store: str | None,
    keep_days: float | None,
    observe: bool,
    profile: str | None,
    patches: tuple[str, ...],
    mcp: bool,
) -> None:
    """Keep other agents' conversations short, as a proxy. Prints its base URL."""
    if mcp:
        from lowtide.gateway import recall_server

        recall_server.serve()
        return
    from lowtide.gateway import server
    from lowtide.gateway.app import GatewayApp
    from lowtide.gateway.gateway import Gateway
    from lowtide.gateway.stores import ready, store_at
    from lowtide.gateway.stores.files import Files
    from lowtide.gateway.upstream import checked

    settings = Settings(profile, patches)
    base = checked(_listed_upstream(settings) if upstream is None else upstream)
    token = _token(host)

    # An observer is run for its verdict, which it gives at the end for its latest conversations.
    seen: dict[str, None] = {}

    def logged(name: str) -> None:
        if observe and store is None:
            seen.setdefault(name)
            if len(seen) > _SUMMED:
                del seen[next(iter(seen))]

    async def serve(listener: socket.socket) -> None:
        logs = await ready(store_at(store, settings.home))
        gateway = Gateway(settings, logs, {"": base}, tell=complain, logged=logged, observe=observe)
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        sweeping = asyncio.create_task(gateway.expire(keep_days)) if keep_days else None
        async with server.serving(GatewayApp(gateway, token), listener, grace=_GRACE):
            print(server.url_of(listener), flush=True)
            complain(f"{'Observing' if observe else 'Forwarding'} requests to {base}.")
            await stop.wait()
        if sweeping:
            sweeping.cancel()
        await gateway.aclose()

    with server.listen(host, port) as listener:
        _refuse_a_loop(base, host, listener)
        asyncio.run(serve(listener))
    if seen:
        from lowtide.gateway.report import closing_line

        complain(closing_line([*map(Files(settings.home).path, seen)], settings))


def _listed_upstream(settings: Settings) -> str:
    """Never a guess from a key or a model's name, which could send one vendor another's key."""
    first = next(iter(settings.listed.values()), None)
    if first is None or not first.model.base_url:
        raise UsageError(
            "The gateway needs an upstream. Give --upstream URL, or list a model in "
            f"{settings_file(settings.home)}."
        )
    return first.model.base_url


def _refuse_a_loop(base: str, host: str, listener: socket.socket) -> None:
    target, (address, port) = urlsplit(base), listener.getsockname()[:2]
    loopback = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address)
    if target.port == port and target.hostname in (host, address, loopback, "localhost"):
        raise UsageError(
            f"The upstream, {base}, is the gateway itself. Give --upstream the provider's URL."
        )


def _token(host: str) -> str | None:
    from lowtide.models.transport import is_loopback

    token = os.environ.get(TOKEN_VARIABLE) or None
    if token is None and is_loopback(host):
        return None
    if token is None or not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        cause = "That token will not do" if token else "Off loopback the gateway needs a token"
        raise UsageError(
            f"{cause}. Set {TOKEN_VARIABLE} to at least 16 letters, digits, `-` or `_`: "
            "`openssl rand -hex 16` makes one."
        )
    return token
