"""A conversation's engine in this process, and its work between requests: summaries, renewals."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from lowtide.context.compaction.hooks import Disk, FoldHooks
from lowtide.context.compaction.summary import SummaryModel
from lowtide.context.engine import Engine
from lowtide.context.extension import Fold
from lowtide.core.events import Reply, Summarising
from lowtide.core.live import Emit
from lowtide.core.redactor import Redactor
from lowtide.core.request import Request
from lowtide.gateway.asked import Asked, Terms
from lowtide.gateway.own_requests import Precedent
from lowtide.gateway.shared_log import SharedLog
from lowtide.gateway.upstream import Upstream
from lowtide.gateway.workspace import text_in

# Seconds. While it writes a summary, a replica keeps saying so; if it dies, another takes over.
_HEARTBEAT, _LEASE = 3.0, 10.0


class Shared(Struct, frozen=True):
    """What the drivers of one gateway have in common."""

    upstream: Upstream
    workspace: str  # empty unless the gateway serves one client, in that folder
    guarded: Callable[[Redactor], AbstractContextManager[None]]  # counts and swallows a failure
    is_crowded: Callable[[], bool]  # whether many summaries are under way


class _Hooks(FoldHooks):
    def __init__(self, shared: Shared) -> None:
        self._shared = shared

    def postpones(self, fold: Fold) -> bool:
        """A summary holds its conversation in memory, so one that only saves money can wait."""
        return fold.reason == "planned" and self._shared.is_crowded()

    async def disk(self) -> Disk | None:
        if not self._shared.workspace:
            return None
        return Disk(read=partial(text_in, Path(self._shared.workspace)), changed=None)

    def summary_ended(self, collect: Callable[[], None]) -> None:
        """Not here: nothing may be logged without the store's lock."""


class Driver:
    """Every method but `aclose` and `drop` is for use while the log is held."""

    def __init__(self, log: SharedLog, shared: Shared) -> None:
        self._log, self._hooks = log, _Hooks(shared)
        self._upstream, self._guarded = shared.upstream, shared.guarded
        self._engine: Engine | None = None
        self._terms: Terms | None = None
        self._precedent: Precedent | None = None  # it holds the key: keep it only while needed
        self._tending: asyncio.Task[None] | None = None
        self._warming: asyncio.Task[None] | None = None
        self._stepping = False

    @property
    def is_summarising(self) -> bool:
        return self._tending is not None and not self._tending.done()

    @property
    def size(self) -> int:
        """The bytes that it holds beside the log."""
        return self._precedent.asked.body.size if self._precedent else 0

    async def engine(self, terms: Terms) -> Engine:
        engine, old, journal = self._engine, self._terms, self._log.journal
        if engine and old and engine.journal is journal:
            # A client may lower its limit on the reply from step to step. That changes nothing.
            output = max(terms.route.max_output or 0, old.route.max_output or 0)
            route = structs.replace(terms.route, max_output=output)
            in_use = journal.view.route and journal.view.route.model == route.model
            if in_use and (route, terms.settings) == (old.route, old.settings):
                return engine
            await engine.compactor.settle(0)
        self.drop()
        author = SummaryModel(terms.route.model, self._complete, terms.route.prices)
        engine = Engine(
            journal, terms.settings, terms.route, author, hooks=self._hooks, background=True
        )
        self._engine, self._terms = engine, terms
        return engine

    def awaits_a_replica(self, engine: Engine) -> bool:
        """Whether the request cannot go without the summary that another is writing."""
        view, lease = engine.view, engine.view.summarising
        elsewhere = lease and lease.left(engine.journal.clock()) and not engine.compactor.pending
        return bool(elsewhere) and view.count > engine.budget.limit

    def begin(self, asked: Asked) -> None:
        """A step has come. Any request of our own will repeat this one."""
        self._stop_warming()
        self._precedent, self._stepping = Precedent(asked, list(self._log.mirror.reflections)), True

    def prepared(self, engine: Engine) -> None:
        self._tend(engine)
        route = engine.view.route
        self._stepping = bool(route and route.prices and route.cache_ttl)  # else no renewal follows
        self._let_go()

    def paused(self, engine: Engine, *, will_go_on: bool) -> None:
        """A reply has come. Keep the cache warm for the next request, if one is to be expected."""
        self._stop_warming()
        self._stepping = False
        if self._precedent and will_go_on and engine.upkeep():
            self._warming = asyncio.create_task(self._keep_warm(engine))
        self._let_go()

    def drop(self) -> None:
        self._stop_warming()
        if self._engine and (pending := self._engine.compactor.pending):
            pending.cancel()
        self._engine = None

    async def aclose(self) -> None:
        """Give up a summary that is under way, so that another replica may begin it at once."""
        self._stop_warming()
        if self._engine and (pending := self._engine.compactor.pending):
            pending.cancel()
        if self._tending:
            await self._tending

    async def _complete(self, request: Request, emit: Emit) -> Reply:
        assert self._precedent
        return await self._precedent.complete(self._upstream, request)

    def _tend(self, engine: Engine) -> None:
        if engine.compactor.pending and not self.is_summarising:
            self._lease(engine)
            self._tending = asyncio.create_task(self._see_summary_through())

    async def _see_summary_through(self) -> None:
        """Log it when it comes, so that any replica can commit it at the next request."""
        while (engine := self._engine) and (pending := engine.compactor.pending):
            await asyncio.wait([pending], timeout=_HEARTBEAT)
            with self._guarded(self._log.journal.redactor):
                async with self._log.held():
                    if engine is not self._engine:
                        continue
                    if engine.journal is not self._log.journal:
                        self.drop()
                    elif pending.done():
                        engine.compactor.collect()
                    else:
                        self._lease(engine)
                continue
            if pending.done():
                break  # the store has failed; the next request that comes here collects it
        self._let_go()

    def _lease(self, engine: Engine) -> None:
        engine.journal.append(Summarising(until=engine.journal.clock() + _LEASE))

    async def _keep_warm(self, engine: Engine) -> None:
        """Until a request comes, to this replica or another, or it no longer pays."""
        position, touched = self._log.position, None
        with self._guarded(self._log.journal.redactor):
            while (upkeep := engine.upkeep()) and touched != engine.view.cache.touched:
                await asyncio.sleep(upkeep.at - engine.journal.clock())
                async with self._log.held():
                    if engine.journal is not self._log.journal or self._log.position != position:
                        break
                    touched = engine.view.cache.touched
                    await engine.keep_warm(self._complete)
                    self._tend(engine)
        self._warming = None
        self._let_go()

    def _stop_warming(self) -> None:
        if self._warming:
            self._warming.cancel()
            self._warming = None

    def _let_go(self) -> None:
        """Forget the client's request, unless a summary, a renewal or its reply is to come."""
        summarising = self._engine and self._engine.compactor.pending
        if not (summarising or self._warming or self._stepping):
            self._precedent = None
