"""A client's life behind a gateway of its own."""

import asyncio
import os
import shutil
import signal
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lowtide.config.document import MALFORMED
from lowtide.config.settings import Settings
from lowtide.core.errors import UsageError
from lowtide.gateway import server
from lowtide.gateway.app import GatewayApp
from lowtide.gateway.gateway import Gateway
from lowtide.gateway.launchers import LAUNCHERS, ClientLaunch
from lowtide.gateway.report import closing_line
from lowtide.gateway.stores import ready
from lowtide.gateway.stores.files import Files

_KILLED = 128  # and the signal's number, as a shell reports it


async def wrap(
    client: str,
    arguments: list[str],
    settings: Settings,
    *,
    upstream: str | None,
    observe: bool,
    tell: Callable[[str], None],
) -> int:
    """Run the client to its end, and return its exit status. Until then the screen is its own."""
    if (program := shutil.which(client)) is None:
        raise UsageError(f"`{client}` is not on the PATH. Install it, and run this again.")
    await ready(store := Files(settings.home))
    notices, names = list[str](), dict[str, None]()
    with server.listen("127.0.0.1", 0) as listener, tempfile.TemporaryDirectory() as folder:
        url = server.url_of(listener)
        launch = ClientLaunch(program, arguments, url, Path(folder), upstream, recall=not observe)
        try:
            LAUNCHERS[client](launch)
        except MALFORMED as error:
            raise UsageError(
                f"The settings of {client} are malformed ({error}). Mend them."
            ) from None
        if launch.advice:
            tell(launch.advice)
        gateway = Gateway(
            settings,
            store,
            launch.bases,
            tell=notices.append,
            logged=names.setdefault,
            observe=observe,
            cwd=str(Path.cwd().resolve()),
        )
        async with server.serving(GatewayApp(gateway, token=None), listener, grace=1):
            status = await _run(launch)
        await gateway.aclose()
    for notice in notices:
        tell(notice)
    if names:
        tell(closing_line([*map(store.path, names)], settings))
    elif not notices:
        tell(f"No request of {client} to a model came through the gateway.")
    return status


async def _run(launch: ClientLaunch) -> int:
    # A proxy of the user's could not reach our loopback. The gateway itself still uses it.
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    direct = dict.fromkeys(
        ("no_proxy", "NO_PROXY"), ",".join(filter(None, [bypassed, "127.0.0.1"]))
    )
    environment = {**os.environ, **({} if bypassed == "*" else direct), **launch.environment}
    try:
        child = await asyncio.create_subprocess_exec(
            launch.program, *launch.arguments, env=environment
        )
    except OSError as error:
        raise UsageError(
            f"Cannot run {launch.program}: {error.strerror}. Install it anew."
        ) from None

    def pass_on(number: int) -> None:
        with suppress(ProcessLookupError):
            child.send_signal(number)

    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGQUIT):  # the terminal sends these to the client too
        loop.add_signal_handler(number, lambda: None)
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, pass_on, number)
    status = await child.wait()
    return status if status >= 0 else _KILLED - status
