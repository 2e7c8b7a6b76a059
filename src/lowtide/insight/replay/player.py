"""One run of a recording through the real engine, with a stand-in for the model."""

from collections.abc import Coroutine, Sequence
from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct, structs

from lowtide.context.budget import budget_for
from lowtide.context.compaction.summary import SummaryModel
from lowtide.context.engine import Engine
from lowtide.context.intake import Output
from lowtide.context.journal import MemoryJournal
from lowtide.context.settings import ContextSettings
from lowtide.core import tokens
from lowtide.core.events import (
    Call,
    Checkpoint,
    Envelope,
    Item,
    Note,
    Reply,
    Result,
    Rewind,
    Rewrite,
    Route,
    TurnEnd,
    User,
)
from lowtide.core.live import Emit, Live
from lowtide.core.prices import Usage
from lowtide.core.request import Request
from lowtide.insight.replay.cache import PrefixCache
from lowtide.insight.replay.recording import Recording, Said
from lowtide.insight.replay.sight import Need, in_sight
from lowtide.insight.stats import credible

_SUMMARY = 2_000  # tokens
_SUMMARY_NAMES = 60
_FILLER = "The work so far is described here, at the length that such summaries have. "
_REREAD = 3_000  # characters on each side of what was missing
_REREAD_SOURCES = 3


class Setup(Struct, frozen=True):
    """The model to replay on. `route` has a window and an output limit."""

    route: Route
    envelope: Envelope
    recorded: bool  # it is the model that the session ran on, so its token counts carry over
    writer: Route | None = None  # another model that writes the summaries


class Player:
    def __init__(self, recording: Recording, setup: Setup, settings: ContextSettings) -> None:
        self._recording, self._setup = recording, setup
        self._now, self._scale = 1.0, recording.scale if setup.recorded else 1.0
        prices = setup.route.prices
        self._pays_to_write = bool(prices and prices.cache_write is not None)
        self._cache = PrefixCache(
            setup.route.cache_ttl, self._scale, keeps_replies=not self._pays_to_write
        )
        self.journal = MemoryJournal(lambda: self._now)
        self.journal.listeners.append(self._notice)
        if recording.header:
            self.journal.append(structs.replace(recording.header))
        self.journal.append(structs.replace(setup.envelope))
        self._engine = Engine(self.journal, settings, setup.route, self._writer(settings))
        self._intact: dict[int, int] = {}  # seq -> the recorded event that it shows uncut
        self._before: list[tuple[int, int]] = []  # a recorded event's seq, and our last before it
        self._in_view: set[int] = set()  # those events
        self._lately: dict[str, None] = {}  # names in use, newest last
        self.steps = self.rereads = self.compactions = self.peak = 0

    def play(self) -> None:
        """Raises `ContextFull` if these settings cannot carry the session."""
        numbered = enumerate(self._recording.events)
        for are_results, run in groupby(numbered, key=lambda pair: isinstance(pair[1], Result)):
            if are_results:
                self._results([(index, e) for index, e in run if isinstance(e, Result)])
            else:
                for index, event in run:
                    self._say(index, event)

    def _say(self, index: int, event: Said) -> None:
        self._engine.close_open_calls()
        self._before.append((event.seq, self.journal.view.seq))
        waited = event.seconds or 0 if isinstance(event, Reply) else 0
        self._now = max(self._now, event.time - waited)
        match event:
            case User():
                self._shown(index, self._engine.intake().prompt(event.text))
            case Note():
                self._shown(index, self.journal.append(structs.replace(event)))
            case Reply():
                self._step(index, event)
            case Rewind():
                self._engine.rewind(self._logged_by(event.to))
            case TurnEnd():
                self.journal.append(structs.replace(event))

    def _logged_by(self, recorded: int) -> int:
        """Our last event, at the moment when the recording's last was the one numbered so."""
        later = (ours for theirs, ours in self._before if theirs > recorded)
        return next(later, self.journal.view.seq)

    def _step(self, index: int, recorded: Reply) -> None:
        needs = self._recording.needs[index]
        request = _finish(self._engine.prepare())
        if missing := [need for need in needs if not self._visible(need)]:
            self._reread(request, missing)
            request = _finish(self._engine.prepare())
        for need in needs:
            self._lately.pop(need.text, None)
            self._lately[need.text] = None
        calls = [Call(call.id, call.name, call.arguments) for call in recorded.calls]
        reply = Reply(recorded.text, recorded.reasoning, calls)
        output = round(self._recording.written[index] * self._scale)
        if self._setup.recorded and recorded.usage and credible(recorded):
            output = recorded.usage.output
        reply.usage = self._usage(request, output)
        self._now = max(self._now, recorded.time)
        self._shown(index, reply := self._engine.record(reply))
        self._cache.sizes[reply.seq] = self._recording.written[index]
        self.steps += 1

    def _results(self, results: Sequence[tuple[int, Result]]) -> None:
        """By position where the engine has renamed a call whose id was used before."""
        waiting = self.journal.view.open_calls()
        by_id = {call.id: call for call in waiting}
        if not all(result.call in by_id for _, result in results):
            by_id = {}
        paired = [
            (index, by_id.get(result.call, call), Output(result.text, error=result.error))
            for (index, result), call in zip(results, waiting, strict=False)
        ]
        self._now = max(self._now, results[-1][1].time)
        for (index, _, _), logged in zip(paired, self._admit([p[1:] for p in paired]), strict=True):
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
        reply.usage = self._usage(request, tokens.message_tokens(arguments))
        self._admit([(self._engine.record(reply).calls[0], Output("\n".join(passages)))])
        self.rereads += 1

    def _usage(self, request: Request, output: int) -> Usage:
        prompt, hit = self._cache.send(request, self._now)
        if request.purpose == "step":
            self.peak = max(self.peak, prompt)
        return Usage(prompt, output, hit, prompt - hit if self._pays_to_write else None)

    def _writer(self, settings: ContextSettings) -> SummaryModel:
        if (other := self._setup.writer) is None:
            return SummaryModel(self._setup.route.model, self._summarise, self._setup.route.prices)
        budget = budget_for(other.window or 0, other.max_output or 0, ContextSettings())
        return SummaryModel(other.model, self._summarise, other.prices, budget)

    async def _summarise(self, request: Request, emit: Emit) -> Reply:
        size = min(_SUMMARY, self._engine.budget.summary // 2, request.max_tokens)
        names = " ".join(list(self._lately)[-_SUMMARY_NAMES:])
        text = tokens.head(f"{_FILLER}{names}\n{_FILLER * 200}", self.journal.view.unscaled(size))
        if self._setup.writer:
            prompt = request.envelope.tokens + sum(item.tokens for item in request.items)
            return Reply(text, usage=Usage(prompt, size, 0))
        return Reply(text, usage=self._usage(request, size))

    def _shown(self, index: int, item: Item) -> None:
        if not (isinstance(item, Result | User) and item.spill):
            self._intact[item.seq] = index
            self._in_view.add(index)

    def _notice(self, event: Live) -> None:
        if isinstance(event, Checkpoint):
            self.compactions += 1
        if isinstance(event, Checkpoint | Rewrite | Rewind):
            held = (i.seq for i in self.journal.view.items if not (isinstance(i, Result) and i.cut))
            self._intact = {seq: self._intact[seq] for seq in held if seq in self._intact}
            self._in_view = set(self._intact.values())


def _finish(preparing: Coroutine[Any, Any, Request]) -> Request:
    """Nothing in a replay waits, so it needs no event loop and can be called from inside one."""
    try:
        preparing.send(None)
    except StopIteration as done:
        request: Request = done.value
        return request
    raise RuntimeError("The engine waited for something during a replay.")
