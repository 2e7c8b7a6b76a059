"""The timer that renews the cache while the user is away, an approval waits or a tool runs long."""

import asyncio
from contextlib import suppress

from lowtide.agent.routing import Router
from lowtide.core.errors import LowtideError
from lowtide.core.events import Reply, TurnEnd
from lowtide.core.live import Live
from lowtide.plugins import Host


def keep_cache_warm(host: Host, router: Router) -> None:
    timer = _Timer(host, router)
    host.session.listeners.append(timer.follow)
    host.on("before_step", timer.disarm)
    host.on("close", timer.aclose)


class _Timer:
    """A reply or the end of a turn sets it. The next step stops it, but lets a renewal finish."""

    def __init__(self, host: Host, router: Router) -> None:
        self._host, self._router = host, router
        self._paused = False
        self._handle: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None

    def follow(self, event: Live) -> None:
        if isinstance(event, Reply | TurnEnd):
            self._paused = True
            self._arm()

    def disarm(self) -> None:
        self._paused = False
        if self._handle:
            self._handle.cancel()

    async def aclose(self) -> None:
        self._host.session.listeners.remove(self.follow)
        self.disarm()
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _arm(self) -> None:
        if self._handle:
            self._handle.cancel()
        if self._paused and (upkeep := self._host.engine.upkeep()):
            delay = upkeep.at - self._host.session.clock()
            self._handle = asyncio.get_running_loop().call_later(delay, self._ring)

    def _ring(self) -> None:
        if self._task:
            self._task.cancel()  # if it hangs still, it is a whole TTL late
        self._task = asyncio.create_task(self._keep_warm())

    async def _keep_warm(self) -> None:
        host, engine = self._host, self._host.engine
        upkeep, touched = engine.upkeep(), engine.view.cache.touched
        if upkeep is None:
            return
        if host.cost_limit is not None and host.spent + upkeep.cost > host.cost_limit:
            return
        with suppress(LowtideError):  # the next step will meet the same fault, and report it
            await engine.keep_warm(self._router.provider(host.model).complete)
            if engine.view.cache.touched != touched:
                self._arm()
