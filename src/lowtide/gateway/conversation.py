"""One conversation behind the gateway: the engine, driven by another agent's requests."""

import asyncio
from collections.abc import Callable
from operator import is_
from typing import Any

from msgspec import Struct, structs

from lowtide.context.compaction.summary import SummaryModel
from lowtide.context.engine import Engine
from lowtide.context.hooks import Hooks
from lowtide.core.errors import ModelError, StorageError
from lowtide.core.events import LOG_VERSION, Attempt, Header, Reply, Summarising
from lowtide.core.live import Emit
from lowtide.core.prices import cost_of
from lowtide.core.request import Request
from lowtide.gateway import summaries
from lowtide.gateway.asked import Asked, Terms, name_of
from lowtide.gateway.shared_log import SharedLog
from lowtide.gateway.upstream import Outgoing, Upstream
from lowtide.mirror import taking
from lowtide.mirror.rendering import render

# Seconds. While it writes a summary, a replica keeps saying so; if it dies, another takes over.
_HEARTBEAT, _LEASE = 3.0, 10.0
_POLL = 0.05
_PASSING = 2  # messages at the end that a client may replace within one conversation


class Shaped(Struct, frozen=True):
    """What is to be sent, and where the log stood then."""

    outgoing: Outgoing
    position: tuple[int, int]
    spared: int  # estimated tokens
    fits_whole: bool  # whether the client's own request would fit the window


class _Hooks(Hooks):
    def summary_ended(self, collect: Callable[[], None]) -> None:
        """Not here: nothing may be logged without the store's lock."""


class Conversation:
    def __init__(self, log: SharedLog, upstream: Upstream, cwd: str) -> None:
        self.log, self._upstream, self._cwd = log, upstream, cwd
        self._engine: Engine | None = None
        self._terms: Terms | None = None
        self._source: summaries.Source | None = None
        self._tending: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        return not self.log.users and (self._tending is None or self._tending.done())

    async def shape(self, asked: Asked) -> Shaped | str:
        """What to send for this request, or the name of the conversation that it belongs to."""
        while True:
            async with self.log.held():
                if other := self._branch(asked):
                    return other
                if asked.aside:
                    return self._aside(asked)
                engine = await self._engine_for(asked.terms)
                self.log.mirror.take(asked.history, asked.frame, engine, witnessed=True)
                if asked.terms.observed:
                    return self._shaped(asked, asked.history.messages)
                if not self._awaits_a_replica(engine):
                    return await self._prepared(asked, engine)
            await asyncio.sleep(_POLL)

    async def recover(self, asked: Asked, shaped: Shaped, error: ModelError) -> Shaped | None:
        """A smaller request in place of one that was refused as too large, if there is any."""
        async with self.log.held():
            if self._position != shaped.position:
                return None
            engine = await self._engine_for(asked.terms)
            self._keep_source(asked)
            try:
                await engine.recover(error)
            except ModelError:
                return None
            self._attempt(asked.terms, Attempt("step", error=str(error)))
            return await self._prepared(asked, engine)

    async def unsign(self) -> None:
        async with self.log.held():
            self.log.mirror.unsign()

    async def record(
        self, terms: Terms, reply: Reply, position: tuple[int, int], spared: int
    ) -> None:
        """Log a step's reply. If the log has gone on without it, only what it cost."""
        async with self.log.held():
            if self._position != position:
                self._attempt(terms, Attempt("step", usage=reply.usage, seconds=reply.seconds))
                return
            engine = await self._engine_for(terms)
            reply.calls = taking.own_calls(reply.calls, engine)
            if reply.usage and not terms.observed:
                whole, limit = reply.usage.input + engine.view.scaled(spared), engine.budget.limit
                # At its limit the client would have compacted. Take that to be free, and total.
                reply.unshortened = (
                    whole if whole < limit else max(reply.usage.input, whole % limit)
                )
            engine.record(reply)

    async def note(self, terms: Terms, attempt: Attempt) -> None:
        async with self.log.held():
            self._attempt(terms, attempt)

    async def aclose(self) -> None:
        """Give up a summary that is under way, so that another replica may begin it at once."""
        if self._engine and (pending := self._engine.compactor.pending):
            pending.cancel()
        if self._tending:
            await self._tending

    @property
    def _position(self) -> tuple[int, int]:
        view = self.log.journal.view
        return view.items[-1].seq if view.items else 0, view.rewritten

    def _branch(self, asked: Asked) -> str | None:
        """Conversations with no id of their own may begin alike. Each goes on in its own log."""
        mirror, history = self.log.mirror, asked.history
        if asked.client.known:
            return None
        agreed = mirror.agreed(history)
        if len(mirror.reflections) - agreed <= _PASSING or mirror.slid(history, agreed):
            return None
        if asked.client.ids:
            edited = any(each.reply for each in mirror.reflections[:agreed])
        else:
            edited = bool(self.log.journal.view.checkpoint) and not mirror.is_folded(agreed)
        if edited:
            return None
        pieces = history.read(agreed) if agreed < len(history.messages) else []
        return name_of(self.log.name, str(agreed), taking.digest(pieces, fixed=()))

    def _aside(self, asked: Asked) -> Shaped:
        """It leaves no trace in the context. If it holds the history, it gets the cached one."""
        mirror, view, history = self.log.mirror, self.log.journal.view, asked.history
        agreed = 0 if asked.terms.observed else mirror.agreed(history)
        if not agreed or mirror.is_folded(agreed):
            return self._shaped(asked, history.messages)
        known = render(history, mirror.reflections[:agreed], view.items, view.rewritten)
        return self._shaped(asked, [*known, *history.messages[agreed:]])

    def _awaits_a_replica(self, engine: Engine) -> bool:
        """Whether the request cannot go without the summary that another is writing."""
        view, lease = engine.view, engine.view.summarising
        elsewhere = lease and lease.left(engine.journal.clock()) and not engine.compactor.pending
        return bool(elsewhere) and view.count > engine.budget.limit

    async def _prepared(self, asked: Asked, engine: Engine) -> Shaped:
        self._keep_source(asked)
        request = await engine.prepare()
        if engine.compactor.pending is None:
            self._source = None
        elif self._tending is None or self._tending.done():
            self._lease(engine)
            self._tending = asyncio.create_task(self._tend())
        mirror = self.log.mirror
        messages = render(asked.history, mirror.reflections, request.items, request.rewritten)
        return self._shaped(asked, messages)

    def _shaped(self, asked: Asked, messages: Any) -> Shaped:
        body, view, whole = asked.body, self.log.journal.view, self.log.mirror.whole
        outgoing = asked.outgoing
        if len(messages) != len(body.messages) or not all(map(is_, messages, body.messages)):
            outgoing = outgoing.with_body(body.with_messages(body.marked(messages)))
        route = asked.terms.route
        fits = view.scaled(whole) + (route.max_output or 0) < (route.window or 0)
        return Shaped(outgoing, self._position, spared=whole - view.size, fits_whole=fits)

    def _keep_source(self, asked: Asked) -> None:
        """A summary repeats the client's latest request, so that is kept while one may start."""
        self._source = summaries.Source(asked, list(self.log.mirror.reflections))

    async def _complete(self, request: Request, emit: Emit) -> Reply:
        assert self._source
        outgoing, provider = self._source.outgoing(request), self._source.asked.body.format.provider
        return await summaries.complete(self._upstream, outgoing, provider)

    async def _tend(self) -> None:
        """Log the summary when it comes, so that any replica can commit it at the next request."""
        while (engine := self._engine) and (pending := engine.compactor.pending):
            await asyncio.wait([pending], timeout=_HEARTBEAT)
            try:
                async with self.log.held():
                    if engine.journal is not self.log.journal:
                        self._drop_engine()
                    elif not pending.done():
                        self._lease(engine)
                    engine.compactor.collect()
            except (StorageError, OSError):
                if pending.done():
                    return  # the next request that comes here collects it
        self._source = None

    def _lease(self, engine: Engine) -> None:
        engine.journal.append(Summarising(until=engine.journal.clock() + _LEASE))

    async def _engine_for(self, terms: Terms) -> Engine:
        self._open(terms)
        engine, old = self._engine, self._terms
        if engine and old and engine.journal is self.log.journal:
            # A client may lower its limit on the reply from step to step. That changes nothing.
            output = max(terms.route.max_output or 0, old.route.max_output or 0)
            route = structs.replace(terms.route, max_output=output)
            current = engine.view.route and engine.view.route.model == route.model
            if current and (route, terms.settings) == (old.route, old.settings):
                return engine
            await engine.compactor.settle(0)
        self._drop_engine()
        route = terms.route
        self._terms, self._engine = (
            terms,
            Engine(
                self.log.journal,
                terms.settings,
                route,
                SummaryModel(route.model, self._complete, route.prices),
                hooks=_Hooks(),
                background=True,
            ),
        )
        return self._engine

    def _drop_engine(self) -> None:
        if self._engine and (pending := self._engine.compactor.pending):
            pending.cancel()
        self._engine = None

    def _open(self, terms: Terms) -> None:
        journal = self.log.journal
        journal.redactor = terms.redactor
        if journal.view.header is None:
            journal.append(Header(LOG_VERSION, self.log.name, self._cwd, harness=terms.harness))

    def _attempt(self, terms: Terms, attempt: Attempt) -> None:
        self._open(terms)
        attempt.model, attempt.cost = terms.route.model, cost_of(attempt.usage, terms.route.prices)
        self.log.journal.append(attempt)
