"""Running an agent's coroutine as a command."""

import asyncio
import signal
import sys
from collections.abc import Awaitable
from typing import TypeVar

from lowtide.cli.main import INTERRUPTED

T = TypeVar("T")


def until_signalled(work: Awaitable[T], *, on_interrupt: bool) -> T:
    """A signal cancels `work`, so that it leaves a valid session, and ends the command.

    A SIGHUP that `nohup` has set aside stays ignored.
    """

    async def run() -> T:
        endings = [
            s for s in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) != signal.SIG_IGN
        ]
        if running := asyncio.current_task():
            for ending in [*endings, signal.SIGINT] if on_interrupt else endings:
                asyncio.get_running_loop().add_signal_handler(ending, running.cancel)
        return await work

    try:
        return asyncio.run(run())
    except asyncio.CancelledError:
        sys.exit(INTERRUPTED)
