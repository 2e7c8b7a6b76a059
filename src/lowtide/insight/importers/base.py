"""What every importer shares: turning messages into numbered, sized and priced events."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, Literal, Protocol

from msgspec import structs

from lowtide.config.catalog import HOUR, hour_long
from lowtide.core import vendor
from lowtide.core.events import (
    LOG_VERSION,
    Attempt,
    Checkpoint,
    Envelope,
    FoldReason,
    Header,
    Item,
    Logged,
    Note,
    Reply,
    Result,
    Route,
    User,
)
from lowtide.core.tokens import parts_of
from lowtide.core.vendor import Record
from lowtide.insight import pricing
from lowtide.insight.importers.fields import size

DAMAGED = "(damaged)"

# Harnesses speak in the user's role too.
_INJECTED = re.compile(
    r"\s*(<(environment_context|user_instructions|turn_aborted|system-reminder|task-notification"
    r"|subagent_notification|local-command-\w+|skill)>|# AGENTS\.md instructions"
    r"|\[Request interrupted by user)"
)


class Source(Protocol):
    """The log that is being read, which also collects what is amiss with it."""

    path: Path
    assumed: Route | None  # stands in for a model whose prices are unknown
    skipped: Counter[str]
    partial_subagents: int

    def records_of(self, path: Path) -> Iterator[Record]:
        """The records of a file that belongs with it."""


class Importer(ABC):
    """Takes one format's records in order, and leaves events in `ready`.

    A reply and its results are held back until the next message, since formats spread a reply
    over several records and may state its usage last.
    """

    harness: ClassVar[str]

    def __init__(self, source: Source) -> None:
        self.source, self.skipped = source, source.skipped
        self.ready: list[Logged] = []
        self.header = Header(LOG_VERSION, source.path.stem, "", harness=self.harness)
        self.envelope = Envelope("", [], 0, 0)
        self.model, self.window = "", 0
        self.max_output: int | None = None
        self.now = 0.0
        self.origin = 0  # the number of the record in hand
        self.context: dict[int, int] = {}  # each item's seq -> the record that it came from
        self.reply: Reply | None = None
        self.results: list[tuple[Result, int]] = []
        self._later: list[Attempt] = []
        self._routes: dict[str, Route] = {}
        self._route: Route | None = None
        self._seq, self._reply_origin, self._hour_writes = 0, 0, 0
        self._latest = 0.0  # when the last item ended
        self._visible: int | None = 0  # the items' size, until a request's size is known

    @staticmethod
    @abstractmethod
    def recognises(record: Record) -> bool:
        """Whether this record, one of a file's first, could only be of this format."""

    @abstractmethod
    def take(self, record: Record) -> None: ...

    def prompt(self, text: str) -> None:
        if _INJECTED.match(text):
            self.note(text)
        else:
            self.flush()
            self._add(User(text, size(text), time=self.now), self.origin)

    def note(self, text: str) -> None:
        if text:
            self.flush()
            self._add(Note(text, size(text), time=self.now), self.origin)

    def instruct(self, text: str) -> None:
        """A system message: part of the system prompt, unless the conversation has begun."""
        if self.context or self.reply:
            self.note(text)
        elif text:
            self.envelope.system += text
            self.envelope.system_tokens += size(text)

    def begin(self) -> Reply:
        """Start the next reply."""
        self.flush()
        self.reply, self._reply_origin = Reply(time=self.now), self.origin
        return self.reply

    def fill(self, reply: Reply, content: object) -> None:
        """Add content blocks, in the shape of Anthropic, pi or DSH."""
        for block in vendor.blocks(content):
            match block.get("type"):
                case "tool_use" | "toolCall" | "tool-call":
                    given = block.get("input", block.get("arguments", ""))
                    reply.calls.append(vendor.call_of(block["id"], block["name"], given))
                case "thinking" | "reasoning":
                    thought = vendor.text_of(block.get("thinking") or block.get("text"))
                    reply.reasoning = (reply.reasoning or "") + thought
                case _:
                    reply.text += vendor.text_of(block)

    def meter(self, reply: Reply, given: Record | None) -> None:
        if usage := vendor.usage_of(given):
            reply.usage, reply.cost = usage, vendor.stated_cost(given)
            self._hour_writes = vendor.cached_for_an_hour(given)

    def result(self, call_id: object, text: str, *, error: object = False) -> Result:
        calls = self.reply.calls if self.reply else ()
        tool = next((call.name for call in calls if call.id == call_id), "unknown")
        result = Result(str(call_id), tool, text, size(text), bool(error), time=self.now)
        self.results.append((result, self.origin))
        return result

    def attempt(
        self,
        purpose: Literal["summary", "step", "subagent", "keep-warm", "aside"],
        given: Record | None = None,
        model: str = "",
    ) -> Attempt:
        attempt = Attempt(purpose, model or self.model, vendor.usage_of(given), time=self.now)
        attempt.cost = vendor.stated_cost(given)
        self._price(attempt, vendor.cached_for_an_hour(given))
        return attempt

    def failed(self, error: str, wait: float | None = None) -> None:
        """A request failed now. The next one's time runs from the end of the `wait`."""
        self.flush()
        seconds = max(0.0, self.now - self._latest) if self.now and self._latest else None
        self.emit(Attempt("step", seconds=seconds, error=error, wait=wait, time=self.now))
        self._latest = self.now and self.now + (wait or 0)

    def compact(
        self, summary: str, replaces: int | None = None, reason: FoldReason = "pressure"
    ) -> Checkpoint:
        """Put `summary` in place of the first `replaces` items, or of all."""
        self.flush()
        held = list(self.context.items())
        replaces = len(held) if replaces is None else replaces
        through = max((seq for seq, _ in held[:replaces][-1:]), default=0)
        checkpoint = Checkpoint(
            through=through,
            record=summary,
            summary=summary,
            tokens=size(summary),
            reason=reason,
            method="model",
            time=self.now,
        )
        self.emit(checkpoint)
        self.context = {checkpoint.seq: self.origin, **dict(held[replaces:])}
        self._latest = self.now
        return checkpoint

    def flush(self) -> None:
        """Let go of the reply in hand and its results."""
        if reply := self.reply:
            reply.model = reply.model or self.model
            reply.tokens = size(*parts_of(reply))
            self._announce(reply)
            self._price(reply, self._hour_writes)
            self._add(reply, self._reply_origin)
        for result, origin in self.results:
            self._add(result, origin)
        for attempt in self._later:
            self.emit(attempt)
        self.reply, self.results, self._later, self._hour_writes = None, [], [], 0

    def finish(self) -> None:
        self.flush()

    def emit_after_results(self, attempt: Attempt) -> None:
        """For a request that may come between a reply and its results."""
        if self.reply:
            self._later.append(attempt)
        else:
            self.emit(attempt)

    def emit(self, event: Logged) -> None:
        if not self._seq:
            self._seq = self.header.seq = 1
            self.ready.append(self.header)
        self._seq = event.seq = self._seq + 1
        self.ready.append(event)

    def _add(self, item: Item, origin: int) -> None:
        if isinstance(item, Reply | Result) and item.seconds is None and item.time and self._latest:
            item.seconds = max(0.0, item.time - self._latest)
        self._latest = max(self._latest, item.time) if item.time else 0.0
        self.emit(item)
        self.context[item.seq] = origin
        if self._visible is not None:
            self._visible += item.tokens

    def _announce(self, reply: Reply) -> None:
        """Log what the request for `reply` was sent with, if that is news."""
        envelope = self.envelope
        if self._visible is not None and (reply.usage or self._route is None):
            # Logs leave out the tools or the system prompt, but the provider counted them.
            unseen = reply.usage.input - self._visible - envelope.tool_tokens if reply.usage else 0
            self.emit(structs.replace(envelope, system_tokens=max(envelope.system_tokens, unseen)))
            self._visible = None if reply.usage else self._visible
        route = self._route_for(reply.model)
        if self.window and route.window != self.window:
            route = structs.replace(route, window=self.window, max_output=self.max_output)
        if self._hour_writes and route.cache_ttl != HOUR:
            route = structs.replace(
                route, cache_ttl=HOUR, prices=route.prices and hour_long(route.prices)
            )
        if route is not self._route:
            self._route = route
            self.emit(structs.replace(route))

    def _route_for(self, model: str) -> Route:
        if self._route and self._route.model == model:
            return self._route
        return self._listed(model)

    def _listed(self, model: str) -> Route:
        if model not in self._routes:
            route = pricing.look_up(model, self.now)
            if self.source.assumed and not route.prices:
                route = structs.replace(self.source.assumed, model=model)
            self._routes[model] = route
        return self._routes[model]

    def _price(self, paid: Reply | Attempt, hour_writes: int) -> None:
        if paid.cost is None and paid.usage and (prices := self._listed(paid.model).prices):
            surcharge = hour_writes * (hour_long(prices).miss - prices.miss) / 1e6
            paid.cost = prices.cost(paid.usage) + surcharge * prices.factors(paid.usage.input)[0]
