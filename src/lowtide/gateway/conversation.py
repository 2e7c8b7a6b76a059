"""One conversation behind the gateway: each request is mirrored in its log, and shaped from it."""

import asyncio
from collections.abc import Sequence
from copy import copy
from operator import is_
from typing import Any

from msgspec import Struct

from lowtide.context.engine import Engine
from lowtide.core.errors import ModelError
from lowtide.core.events import LOG_VERSION, Attempt, Header, Logged, Mirrored, Reply, TurnEnd, User
from lowtide.core.prices import cost_of
from lowtide.gateway.asked import Asked, Terms, name_of
from lowtide.gateway.driver import Driver
from lowtide.gateway.shared_log import SharedLog
from lowtide.gateway.upstream import Outgoing
from lowtide.mirror import taking
from lowtide.mirror.rendering import render

_POLL = 0.05  # seconds
_PASSING = 2  # messages at the end that a client may replace within one conversation


class SentStep(Struct, frozen=True):
    """What the logging of a reply must know of its request."""

    position: tuple[int, int]  # of the log, when it was sent
    spared: int  # estimated tokens


class Shaped(Struct, frozen=True):
    outgoing: Outgoing
    step: SentStep
    fits_whole: bool  # whether the client's own request would fit the window


class Conversation:
    def __init__(self, log: SharedLog, driver: Driver, cwd: str) -> None:
        self.log, self.driver, self._cwd = log, driver, cwd

    @property
    def is_idle(self) -> bool:
        return not (self.log.users or self.driver.is_summarising)

    @property
    def size(self) -> int:
        return self.log.size + self.driver.size

    async def shape(self, asked: Asked) -> Shaped | str:
        """What to send for this request, or the name of the conversation that it belongs to."""
        while True:
            async with self.log.held():
                if other := self._branch(asked):
                    return other
                if asked.aside:
                    return self._aside(asked)
                engine = await self._engine(asked.terms)
                self.log.mirror.take(asked.history, asked.frame, engine, witnessed=True)
                if asked.terms.observed:
                    return self._shaped(asked, asked.history.messages)
                if not self.driver.awaits_a_replica(engine):
                    return await self._prepared(asked, engine)
            await asyncio.sleep(_POLL)

    async def recover(self, asked: Asked, step: SentStep, error: ModelError) -> Shaped | None:
        """A smaller request in place of one that was refused as too large, if there is any."""
        async with self.log.held():
            if self.log.position != step.position:
                return None
            engine = await self._engine(asked.terms)
            self.driver.begin(asked)
            try:
                await engine.recover(error)
            except ModelError:
                return None
            self._attempt(asked.terms, Attempt("step", error=str(error)))
            return await self._prepared(asked, engine)

    async def unsign(self) -> None:
        async with self.log.held():
            self.log.mirror.unsign()

    async def record(self, terms: Terms, step: SentStep, reply: Reply) -> None:
        """Log a step's reply. If the log has gone on without it, only what it cost."""
        async with self.log.held():
            if self.log.position != step.position:
                self._attempt(terms, Attempt("step", usage=reply.usage, seconds=reply.seconds))
                return
            engine = await self._engine(terms)
            reply.calls = taking.own_calls(reply.calls, engine)
            if reply.usage and not terms.observed:
                sent, limit = reply.usage.input, engine.budget.limit
                whole = max(1, sent + engine.view.scaled(step.spared))
                # At its limit the client would have compacted. Take that to be free, and total.
                reply.unshortened = whole if whole < limit else max(sent, whole % limit)
            engine.record(reply)
            if not reply.calls:
                engine.journal.append(TurnEnd("done"))
            self.driver.paused(engine, will_go_on=self._will_go_on(terms, reply))

    async def note(self, terms: Terms, attempt: Attempt) -> None:
        async with self.log.held():
            self._attempt(terms, attempt)

    async def bequest(self, asked: Asked) -> list[Logged]:
        """This log, if a subagent's request goes on from it. That one's prefix is cached then."""
        async with self.log.held():
            mirror = self.log.mirror
            agreed = mirror.agreed(asked.history)
            shares_work = any(each.reply for each in mirror.reflections[:agreed])
            usable = shares_work and not mirror.is_folded(agreed) and not asked.terms.observed
            return [*self.log.journal.events()] if usable else []

    async def inherit(self, events: list[Logged], terms: Terms) -> None:
        """Begin as a copy of another log, less what that one has paid."""
        async with self.log.held():
            if self.log.journal.view.header:
                return
            self._open(terms)
            for event in map(copy, events[1:]):
                if isinstance(event, Reply | Attempt):
                    event.usage = event.cost = event.seconds = None
                if isinstance(event := self.log.journal.append(event), Mirrored):
                    self.log.mirror.apply(event)

    def _will_go_on(self, terms: Terms, reply: Reply) -> bool:
        """After a turn a client may have ended, unless it is ours or has come back before."""
        if reply.calls or terms.subagent:
            return bool(reply.calls)
        view = self.log.journal.view
        earlier = view.checkpoint.ledger.quotes if view.checkpoint else []
        turns = len(earlier) + len([item for item in view.items if isinstance(item, User)])
        return bool(self._cwd) or turns > 1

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

    async def _prepared(self, asked: Asked, engine: Engine) -> Shaped:
        self.driver.begin(asked)
        request = await engine.prepare()
        self.driver.prepared(engine)
        mirror = self.log.mirror
        messages = render(asked.history, mirror.reflections, request.items, request.rewritten)
        return self._shaped(asked, messages)

    def _shaped(self, asked: Asked, messages: Sequence[Any]) -> Shaped:
        body, view, whole = asked.body, self.log.journal.view, self.log.mirror.whole
        outgoing, route = asked.outgoing, asked.terms.route
        if len(messages) != len(body.messages) or not all(map(is_, messages, body.messages)):
            outgoing = outgoing.with_body(body.with_messages(body.marked([*messages])))
        fits = view.scaled(whole) + (route.max_output or 0) < (route.window or 0)
        return Shaped(
            outgoing, SentStep(self.log.position, spared=whole - view.size), fits_whole=fits
        )

    async def _engine(self, terms: Terms) -> Engine:
        self._open(terms)
        return await self.driver.engine(terms)

    def _open(self, terms: Terms) -> None:
        journal = self.log.journal
        journal.redactor = terms.redactor
        if journal.view.header is None:
            journal.append(Header(LOG_VERSION, self.log.name, self._cwd, harness=terms.harness))

    def _attempt(self, terms: Terms, attempt: Attempt) -> None:
        self._open(terms)
        attempt.model, attempt.cost = terms.route.model, cost_of(attempt.usage, terms.route.prices)
        self.log.journal.append(attempt)
