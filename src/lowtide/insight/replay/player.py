"""One run of a recording through the real engine, with a stand-in for the model."""

from collections.abc import Sequence
from itertools import groupby

import msgspec
from msgspec import structs

from lowtide.context.budget import budget_for
from lowtide.context.compaction.summary import SummaryModel
from lowtide.context.engine import Engine
from lowtide.context.intake import Output
from lowtide.context.journal import MemoryJournal
from lowtide.context.settings import ContextSettings
from lowtide.core import tokens
from lowtide.core.events import (
    Attempt,
    Call,
    Checkpoint,
    Item,
    Note,
    Reply,
    Result,
    Rewind,
    Rewrite,
    TurnEnd,
    User,
)
from lowtide.core.live import Live
from lowtide.core.request import Request
from lowtide.insight.misses import started
from lowtide.insight.replay.recording import Recording, Said
from lowtide.insight.replay.sight import Need, in_sight
from lowtide.insight.replay.standin import ReplaySetup, StandIn
from lowtide.insight.stats import credible

_REREAD = 3_000  # characters on each side of what was missing
_REREAD_SOURCES = 3


class Player:
    def __init__(self, recording: Recording, setup: ReplaySetup, settings: ContextSettings) -> None:
        self._recording, self._setup = recording, setup
        self._scale = recording.scale if setup.recorded else 1.0
        self.model = StandIn(setup, self._scale)
        self.journal = MemoryJournal(lambda: self.model.now)
        self.journal.listeners.append(self._notice)
        if recording.header:
            self.journal.append(structs.replace(recording.header))
        self.journal.append(structs.replace(setup.envelope))
        self._engine = Engine(self.journal, settings, setup.route, self._author(), background=True)
        self._intact: dict[int, int] = {}  # seq -> the recorded event that it shows uncut
        self._in_view: set[int] = set()  # those events
        self._before: list[tuple[int, int]] = []  # a recorded event's seq, and our last before it
        self.rereads = self.compactions = 0
        self.renewals: list[Attempt] = []

    async def play(self) -> None:
        """Raises `ContextFull` if these settings cannot carry the session."""
        numbered = enumerate(self._recording.events)
        for are_results, run in groupby(numbered, key=lambda pair: isinstance(pair[1], Result)):
            if are_results:
                await self._results([(index, e) for index, e in run if isinstance(e, Result)])
            else:
                for index, event in run:
                    await self._say(index, event)
        await self._wait(self._recording.report.ended or 0)
        await self._engine.compactor.settle()

    async def _say(self, index: int, event: Said) -> None:
        self._engine.close_open_calls()
        await self._wait(started(event) if isinstance(event, Reply) else event.time)
        self._before.append((event.seq, self.journal.view.seq))
        match event:
            case User():
                self._shown(index, self._engine.intake().prompt(event.text))
            case Note():
                self._shown(index, self.journal.append(structs.replace(event)))
            case Reply():
                await self._step(index, event)
            case Rewind():
                self._engine.rewind(self._logged_by(event.to))
            case TurnEnd():
                self.journal.append(structs.replace(event))

    async def _wait(self, until: float) -> None:
        """Let a pause pass, keeping the cache warm by the engine's own rule."""
        engine, view = self._engine, self.journal.view
        while (upkeep := engine.upkeep()) and upkeep.at <= until:
            await self._pass_time(upkeep.at)
            logged = view.seq
            await engine.keep_warm(self.model.renew)
            if upkeep.action == "fold":
                await engine.compactor.settle()
            if view.seq == logged:
                break  # it had expired already
        await self._pass_time(until)

    async def _pass_time(self, until: float) -> None:
        if self._engine.compactor.pending:
            await self.model.pass_time(until)
        self.model.now = max(self.model.now, until)

    async def _prepare(self) -> Request:
        request = await self._engine.prepare()
        await self._pass_time(self.model.now)  # a summary that it began is sent now too
        return request

    def _logged_by(self, recorded: int) -> int:
        """Our last event, at the moment when the recording's last was the one numbered so."""
        later = (ours for theirs, ours in self._before if theirs > recorded)
        return next(later, self.journal.view.seq)

    async def _step(self, index: int, recorded: Reply) -> None:
        needs, model = self._recording.needs[index], self.model
        request = await self._prepare()
        if missing := [need for need in needs if not self._visible(need)]:
            self._reread(request, missing)
            request = await self._prepare()
        for need in needs:
            if need.is_name:
                model.used(need.text)
        calls = [Call(call.id, call.name, call.arguments) for call in recorded.calls]
        reply = Reply(recorded.text, recorded.reasoning, calls)
        output = round(self._recording.written[index] * self._scale)
        if self._setup.recorded and recorded.usage and credible(recorded):
            output = recorded.usage.output
        reply.usage, reply.seconds = model.usage(request, output), max(0, recorded.time - model.now)
        model.now, model.steps = model.now + reply.seconds, model.steps + 1
        self._shown(index, reply := self._engine.record(reply))
        model.cache.sizes[reply.seq] = self._recording.written[index]

    async def _results(self, results: Sequence[tuple[int, Result]]) -> None:
        """By position where the engine has renamed a call whose id was used before."""
        await self._wait(results[-1][1].time)
        waiting = self.journal.view.open_calls()
        by_id = {call.id: call for call in waiting}
        if not all(result.call in by_id for _, result in results):
            by_id = {}
        outputs = [
            (by_id.get(result.call, call), Output(result.text, error=result.error))
            for (_, result), call in zip(results, waiting, strict=False)
        ]
        for (index, _), logged in zip(results, self._admit(outputs), strict=False):
            self._shown(index, logged)

    def _admit(self, outputs: Sequence[tuple[Call, Output]]) -> list[Result]:
        return self._engine.intake(len(outputs)).results(outputs)

    def _visible(self, need: Need) -> bool:
        recording, items = self._recording, self.journal.view.items
        if need.source in self._in_view:
            return True
        return in_sight(need, items, recording.texts[: need.source + 1], recording.files)

    def _reread(self, request: Request, missing: Sequence[Need]) -> None:
        """One more step, which brings back the surroundings of what was missing."""
        passages: list[str] = []
        for need in missing:
            if not any(need.text in passage for passage in passages):
                text = self._recording.texts[need.source]
                at = text.find(need.text)
                around = _REREAD if len(passages) < _REREAD_SOURCES else 0
                passages.append(text[max(0, at - around) : at + len(need.text) + around])
        arguments = msgspec.json.encode({"pattern": missing[0].text}).decode()
        reply = Reply(calls=[Call("", "grep", arguments)])
        reply.usage = self.model.usage(request, tokens.message_tokens(arguments))
        self._admit([(self._engine.record(reply).calls[0], Output("\n".join(passages)))])
        self.rereads += 1

    def _author(self) -> SummaryModel:
        route, budget = self._setup.route, None
        if other := self._setup.summary_route:
            route = other
            budget = budget_for(other.window or 0, other.max_output or 0, ContextSettings())
        return SummaryModel(route.model, self.model.summarise, route.prices, budget)

    def _shown(self, index: int, item: Item) -> None:
        if not (isinstance(item, Result | User) and item.spill):
            self._intact[item.seq] = index
            self._in_view.add(index)

    def _notice(self, event: Live) -> None:
        if isinstance(event, Attempt) and event.purpose == "keep-warm":
            self.renewals.append(event)
        if isinstance(event, Checkpoint):
            self.compactions += 1
        if isinstance(event, Checkpoint | Rewrite | Rewind):
            held = (i.seq for i in self.journal.view.items if not (isinstance(i, Result) and i.cut))
            self._intact = {seq: self._intact[seq] for seq in held if seq in self._intact}
            self._in_view = set(self._intact.values())
