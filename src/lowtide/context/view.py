"""The context, as the events of the log add up to it."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field, structs

from lowtide.context import markers
from lowtide.context.cache import Cache
from lowtide.context.meter import Meter
from lowtide.context.rereads import Rereads
from lowtide.context.totals import Totals
from lowtide.core.effects import Effect, effect_of
from lowtide.core.events import (
    Attempt,
    Breaker,
    Calibration,
    Call,
    Checkpoint,
    Continued,
    Dequeued,
    Envelope,
    Header,
    Item,
    Limit,
    Logged,
    Mode,
    ModeSet,
    Note,
    Pins,
    Queued,
    Reply,
    Result,
    Rewind,
    Rewrite,
    Route,
    State,
    Summarising,
    Summary,
    TurnEnd,
    Undo,
    User,
)
from lowtide.core.tokens import estimate

_MEDIA_BYTES = 15_000_000  # 20 MB as base64


class View(Struct):
    """All that a session needs to go on. Applying an event costs what is new in it."""

    seq: int = 0
    header: Header | None = None
    envelope: Envelope = field(default_factory=lambda: Envelope("", [], 0, 0))
    route: Route | None = None
    items: list[Item] = []
    size: int = 0  # the estimate for the envelope and the items
    media: int = 0  # bytes of images among the items
    meter: Meter = field(default_factory=Meter)
    totals: Totals = field(default_factory=Totals)

    rewritten: int = 0  # the number of the latest event that changed history
    steps: int = 0  # since then
    carried: int = 0  # the sum of those steps' prompts
    cache: Cache = field(default_factory=Cache)
    summary_output: int | None = None  # what the latest summary took, thinking included
    summarising: Summarising | None = None
    summaries_begun: int = 0  # in the background, since the last fold
    summary: Summary | None = None  # written, and not yet committed
    rewinds: list[tuple[int, int]] = []  # the event that each went back to, and its own number
    rereads: Rereads = field(default_factory=Rereads)

    in_turn: bool = False
    last_prompt: int = 0  # the number of the latest message that began a turn
    mode: Mode | None = None
    state: dict[str, Any] = {}  # plugins' own
    pins: list[str] = []
    notes: dict[str, Note] = {}
    queue: dict[int, Queued] = {}
    seen: dict[str, str] = {}  # path -> its digest when a tool last read or wrote it
    limits: dict[str, Limit] = {}  # by model
    media_limit: int = _MEDIA_BYTES
    breaker: Breaker = field(default_factory=lambda: Breaker(0))

    @classmethod
    def of(cls, events: Iterable[Logged]) -> "View":
        view = cls()
        for event in events:
            view.apply(event)
        return view

    def apply(self, event: Logged) -> None:
        self.seq = event.seq
        match event:
            case Reply():
                self._reply(event)
            case Result():
                self._result(event)
            case User():
                self.in_turn = True
                self.queue.pop(event.queued or 0, None)
                self.media += _media(event)
                if not event.steers:
                    self.last_prompt = event.seq
                self._add(event)
            case Note():
                self._note(event)
            case Rewrite():
                edits = {edit.seq: edit for edit in event.edits}
                self._replace(
                    _edited(item, edit.text, edit.tokens, cut=True)
                    if (edit := edits.get(item.seq)) and isinstance(item, Result)
                    else item
                    for item in self.items
                )
            case Checkpoint():
                self._replace([event, *self.kept_by(event)])
                self.rereads.fold(event.through)
                self.summary, self.summaries_begun = None, 0
            case Summarising():
                self._summarising(event)
            case Summary():
                self.summarising, self.summary = None, event
            case Undo():
                self._replace([*event.items, *self.items[event.replaces :]])
                self.rereads.fold(self.checkpoint.through if self.checkpoint else 0)
            case Rewind():
                self._rewind(event)
            case Attempt():
                self._attempt(event)
            case Header():
                self.header = event
            case Envelope():
                self.size += event.tokens - self.envelope.tokens
                self.envelope = event
            case Route():
                self._route(event)
            case Pins():
                self.pins = event.pins
            case ModeSet():
                self.mode = event.mode
            case State(value=None):
                self.state.pop(event.key, None)
            case State():
                self.state[event.key] = event.value
            case Limit(window=None):
                self.limits.pop(event.model, None)
                self.media_limit = _MEDIA_BYTES
            case Limit():
                self.limits[event.model] = event
            case Calibration():
                if event.prompt is not None:
                    self.meter.correct(event.prompt, self.size)
                if event.media is not None:
                    self.media_limit = event.media
            case Breaker():
                self.breaker, self.summarising = event, None
            case Queued():
                self.queue[event.seq] = event
            case Dequeued():
                self.queue = {n: held for n, held in self.queue.items() if n not in event.queued}
            case Continued():
                self.in_turn = True
            case TurnEnd():
                self.in_turn = False

    @property
    def session(self) -> str:
        return self.header.id if self.header else ""

    @property
    def count(self) -> int:
        """The size of the next request, in the provider's tokens."""
        return self.meter.count(self.size)

    def scaled(self, estimated: float) -> int:
        """Estimated tokens as the provider's."""
        return round(estimated * self.meter.scale)

    def unscaled(self, tokens: float) -> int:
        """The provider's tokens as estimated ones."""
        return round(tokens / self.meter.scale)

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self.items[0] if self.items and isinstance(self.items[0], Checkpoint) else None

    @property
    def last_step(self) -> int:
        """The index of the latest reply, or 0. The model has not seen what follows it."""
        indices = range(len(self.items) - 1, -1, -1)
        return next((i for i in indices if isinstance(self.items[i], Reply)), 0)

    def open_calls(self) -> list[Call]:
        """Calls that have no result yet."""
        step = self.items[self.last_step :]
        if not step or not isinstance(step[0], Reply):
            return []
        answered = {item.call for item in step if isinstance(item, Result)}
        return [call for call in step[0].calls if call.id not in answered]

    @property
    def turn(self) -> int:
        """The number of the message that the model is working on, or 0 between turns."""
        return self.last_prompt if self.in_turn else 0

    @property
    def recent_growth(self) -> int:
        """What about the last eight steps added. As much may come while a summary is written."""
        recent = (item for item in self.items[-16:] if not isinstance(item, Checkpoint))
        return self.scaled(sum(item.tokens for item in recent))

    def is_cached(self, now: float) -> bool:
        """Whether the provider still holds the last request's prompt."""
        return self.cache.is_warm(now, self.route.cache_ttl if self.route else None)

    def kept_by(self, checkpoint: Checkpoint) -> list[Item]:
        """The items that stay behind this checkpoint."""
        if checkpoint.replaces is not None:
            return self.items[checkpoint.replaces :]
        later = (item for item in self.items if item.seq > checkpoint.through)
        return [item for item in later if not isinstance(item, Checkpoint)]

    def pointer(self, what: str, seq: int) -> str:
        return markers.pointer(what, seq, self.envelope.recall)

    def effect(self, call: Call) -> Effect:
        declared = next((t.effect for t in self.envelope.tools if t.name == call.name), None)
        return effect_of(call, self.header.cwd if self.header else "", declared)

    def _reply(self, reply: Reply) -> None:
        usage = reply.usage
        if usage and usage.input:
            self.meter.observe(usage.input, self.size, self.route.window if self.route else None)
        self.steps += 1
        self.carried += self.count
        self.cache.stepped(reply)
        self.totals.steps += 1
        self.totals.add(reply)
        self.items.insert(len(self.items) - reply.overtakes, reply)
        self.size += reply.tokens
        for call in reply.calls:
            self.rereads.call(self.effect(call), reply.seq)

    def _attempt(self, attempt: Attempt) -> None:
        self.totals.add(attempt)
        if attempt.purpose == "summary" and attempt.usage and not attempt.error:
            self.summary_output = attempt.usage.output
        elif attempt.purpose == "keep-warm" and self.route and self.route.model == attempt.model:
            self.cache.renewed(attempt)
            self.steps, self.carried = self.steps + 1, self.carried + self.count

    def _route(self, route: Route) -> None:
        old, self.route = self.route or route, route
        if old.model != route.model:
            self.meter, self.cache = Meter(), Cache()
            self.rewritten, self.breaker = route.seq, Breaker(0)
            self.media_limit = _MEDIA_BYTES
            return
        if old.window != route.window:
            self.limits.pop(route.model, None)  # the user has said otherwise since
        if old.effort != route.effort:
            self.cache.touched = None

    def _summarising(self, lease: Summarising) -> None:
        renews = self.summarising and self.summarising.left(lease.time)
        if lease.until and not renews:
            self.summaries_begun += 1
        self.summarising, self.summary = lease if lease.until else None, None

    def _rewind(self, rewind: Rewind) -> None:
        restored = rewind.restored
        if restored and restored.items is not None:
            self.items = list(restored.items)
            self._measure()
            self.steps, self.carried = 0, 0
            self.rereads.fold(self.checkpoint.through if self.checkpoint else 0)
        else:
            self._drop_after(rewind.to)
        if restored:
            self.notes = {note.key: note for note in restored.notes if note.key}
            self.seen, self.rewritten = dict(restored.seen), restored.rewritten
        else:
            self.notes = {key: note for key, note in self.notes.items() if note.seq <= rewind.to}
        self.meter.shortened(self.size)
        self.cache.size = 0  # the next request will not be the last one's, so that is not renewed
        if self.last_prompt > rewind.to or restored:
            prompts = (i.seq for i in reversed(self.items) if isinstance(i, User) and not i.steers)
            self.last_prompt = next(prompts, 0)
        self.rewinds.append((rewind.to, rewind.seq))

    def _drop_after(self, seq: int) -> None:
        """Costs what is dropped. Only a note can stand behind an item that is newer than it."""
        notes: list[Item] = []
        while self.items and not isinstance(last := self.items[-1], Checkpoint):
            if last.seq > seq:
                self.size -= last.tokens
                self.media -= _media(last)
            elif isinstance(last, Note):
                notes.append(last)
            else:
                break
            self.items.pop()
        self.items += reversed(notes)

    def _result(self, result: Result) -> None:
        self.seen.update(result.seen)
        self.media += _media(result)
        # A note made while tools ran must not come between a call and its result.
        at = len(self.items)
        while at and isinstance(self.items[at - 1], Note):
            at -= 1
        original = result.original if result.leans else None
        self._add(structs.replace(result, original=original, hunks=[], seen={}), at)

    def _note(self, note: Note) -> None:
        if note.key and note.text:
            self.notes[note.key] = note
        elif note.key:
            self.notes.pop(note.key, None)
        if note.shown and note.text:
            self._add(note)

    def _add(self, item: Item, at: int | None = None) -> None:
        self.items.insert(len(self.items) if at is None else at, item)
        self.size += item.tokens
        self.meter.grown += item.tokens

    def _replace(self, items: Iterable[Item]) -> None:
        self.items = list(items)
        whole = set[int]()
        for index, item in enumerate(self.items):
            if isinstance(item, Result) and not item.cut:
                whole.add(item.seq)
                if item.original and not whole.issuperset(item.leans):
                    size = item.tokens + estimate(item.original) - estimate(item.text)
                    self.items[index] = _edited(item, item.original, size, cut=False)
        self._measure()
        self.rewritten, self.steps, self.carried = self.seq, 0, 0
        self.cache.touched = None
        self.meter.void(self.size - sum(item.tokens for item in self.items[self.last_step :]))

    def _measure(self) -> None:
        self.size = self.envelope.tokens + sum(item.tokens for item in self.items)
        self.media = sum(map(_media, self.items))


def _media(item: Item) -> int:
    return sum(image.size for image in item.images) if isinstance(item, Result | User) else 0


def _edited(result: Result, text: str, tokens: int, *, cut: bool) -> Result:
    images = [] if cut else result.images
    return structs.replace(
        result, text=text, tokens=tokens, images=images, cut=cut, original=None, leans=[]
    )
