"""Asking a model for a summary: first as cheaply as can be, then as surely as can be."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence

from msgspec import Struct

from lowtide.context import markers
from lowtide.context.budget import Budget
from lowtide.context.journal import Journal
from lowtide.context.settings import Compaction
from lowtide.core import tokens
from lowtide.core.errors import LowtideError, ModelError
from lowtide.core.events import Attempt, Checkpoint, Envelope, Item, Note, Reply, Result, User
from lowtide.core.live import Compacting, Delta, Emit, Live
from lowtide.core.prices import Prices
from lowtide.core.prompts import prompt
from lowtide.core.request import Request

Complete = Callable[[Request, Emit], Awaitable[Reply]]

_SHORTEST = 10  # tokens
_USUAL = 1_500
_WITH_THINKING = 24_000
_SHRINKS = 4
_NOT_A_SUMMARY = re.compile(
    r"(?i)\W*(?:error\b|(?:i'?m |i am )?sorry|i can(?:no|')t|i'?m unable|!doctype|html\b|upstream"
    r"|internal server|bad gateway|service unavailable|rate limit|too many requests|request failed"
    r"|connection (?:error|reset|refused)|network error|api error|tool_call|dsml|很?抱歉|对不起)"
)


class SummaryFailed(LowtideError):
    def __init__(self, cause: str, *, too_long: bool = False) -> None:
        super().__init__(cause)
        self.too_long = too_long


class Writer(Struct, frozen=True):
    """A model that writes summaries. None for `budget` means the conversation's own model."""

    model: str
    complete: Complete
    prices: Prices | None = None
    budget: Budget | None = None


def fault_in(text: str, most: int) -> str | None:
    """Why `text` cannot stand for a span of history, if it cannot."""
    size = tokens.estimate(text)
    if size < _SHORTEST:
        return "it was too short to be a summary" if text else "it was empty"
    if (size < 200 or text.startswith("<")) and _NOT_A_SUMMARY.match(text):
        return "it was an error or a refusal"
    if size > most:
        return f"it had {size:,} tokens, where {most:,} were allowed"
    return None


class Ladder:
    """One summary of the first `cut` items, in at most `most` estimated tokens."""

    def __init__(
        self, journal: Journal, writer: Writer, budget: Budget, settings: Compaction, focus: str
    ) -> None:
        self._journal, self._view, self._writer = journal, journal.view, writer
        self._budget, self._settings, self._focus = writer.budget or budget, settings, focus
        self._chars = 0

    async def write(self, cut: int, most: int, *, cached: bool) -> tuple[str, str]:
        """The summary and the rung that gave it, or `SummaryFailed`. `cached` is the first rung."""
        retries = self._settings.compaction_retries
        tries = 1 + (1 if retries is None else retries)
        failure = SummaryFailed("no request for it fits the window")
        if cached and self._writer.budget is None and (request := self._cached(cut, most)):
            try:
                return await self._ask(request, most), "cached"
            except SummaryFailed as error:
                failure, tries = error, tries - (not error.too_long)
        for _ in range(tries):
            try:
                return await self._from_transcript(self._view.items[:cut], most)
            except SummaryFailed as error:
                failure = error
        raise failure

    def _cached(self, cut: int, most: int) -> Request | None:
        """The live request with an instruction after it: same tools, same effort, same prefix."""
        view, instruction = self._view, _note(self._instruction(most))
        sent = len(view.items) if isinstance(view.items[-1], Reply) else view.last_step
        # The last request's whole prompt is what the cache surely holds; the span alone may fit.
        for end in (max(cut, sent), cut):
            size = view.size - sum(item.tokens for item in view.items[end:]) + instruction.tokens
            room = self._budget.room(view.scaled(size))
            if room >= min(self._output, 2 * self._target(most)):
                items = [*view.items[:end], instruction]
                return self._request(view.envelope, items, min(room, self._output))
        return None

    async def _from_transcript(self, span: Sequence[Item], most: int) -> tuple[str, str]:
        """No tools to call and little thinking; in pieces, if the writer's window is too small."""
        system = prompt("summary-system")
        envelope = Envelope(system, [], tokens.message_tokens(system), 0)
        output = min(self._output, self._budget.window // 4)
        most = min(most, self._view.unscaled(output * 1.25))
        room = self._view.unscaled(min(self._budget.window - output, self._budget.limit) * 0.9)
        piece = max(200, room - 600 - most)
        summary = span[0].summary if isinstance(span[0], Checkpoint) else ""
        pending, pieces, shrinks = [*_transcript(span)][::-1], 0, 0
        while pending:
            taken = _take(pending, piece)
            text = prompt(
                "summary-transcript",
                earlier=markers.escaped(tokens.head(summary, most)) or "(none)",
                transcript=markers.escaped("\n\n".join(taken)),
                instruction=self._instruction(most),
            )
            try:
                request = self._request(envelope, [_note(text)], output, terse=True)
                summary, pieces = await self._ask(request, most), pieces + 1
            except SummaryFailed as error:
                if not error.too_long or (shrinks := shrinks + 1) > _SHRINKS:
                    raise
                pending += taken[::-1]
                piece = max(200, min(piece, tokens.estimate(text)) // 2)
                output = max(output // 2, min(output, 2 * self._target(most)))
        return summary, "chunked" if pieces > 1 else "transcript"

    async def _ask(self, request: Request, most: int) -> str:
        attempt, started = Attempt("summary", self._writer.model), self._journal.clock()
        text, too_long = "", False
        try:
            reply = await self._writer.complete(request, self._progress)
        except ModelError as error:
            attempt.error, too_long = str(error), error.fault in ("overflow", "too_large")
            attempt.usage = error.usage
        else:
            text, attempt.usage = reply.text.strip(), reply.usage
            if reply.calls:
                attempt.error = "the model called a tool instead"
            elif reply.finish != "stop":
                attempt.error = "it was cut off"
            else:
                attempt.error = fault_in(text, most)
        if attempt.usage and self._writer.prices:
            attempt.cost = self._writer.prices.cost(attempt.usage)
        attempt.seconds = round(self._journal.clock() - started, 3)
        self._journal.append(attempt)
        if attempt.error:
            raise SummaryFailed(attempt.error, too_long=too_long)
        return text

    def _request(
        self, envelope: Envelope, items: list[Item], max_tokens: int, *, terse: bool = False
    ) -> Request:
        view = self._view
        return Request(
            envelope, items, max_tokens, "compaction", view.session, view.rewritten, terse
        )

    def _instruction(self, most: int) -> str:
        return prompt(
            "summary",
            words=max(30, self._target(most) // 2),
            outline=self._settings.summary_prompt or prompt("summary-outline"),
            focus=f"\n\nThe user asks you to focus on: {self._focus}" if self._focus else "",
        )

    def _target(self, most: int) -> int:
        """Half of what is allowed, since models overshoot."""
        target = min(most, self._output) // 2
        return target if self._settings.max_tokens else min(target, _USUAL)

    @property
    def _output(self) -> int:
        return min(self._budget.max_output, self._settings.max_tokens or _WITH_THINKING)

    def _progress(self, event: Live) -> None:
        if isinstance(event, Delta):
            self._chars += len(event.text)
            self._journal.emit(Compacting(self._chars))


def _note(text: str) -> Note:
    return Note(text, tokens.message_tokens(text))


def _transcript(span: Sequence[Item]) -> Iterator[str]:
    for item in span:
        if isinstance(item, User):
            yield f"[user]\n{_ends(item.text, 4_000)}"
        elif isinstance(item, Reply):
            calls = (f"[call {call.name}] {_ends(call.arguments, 600)}" for call in item.calls)
            yield "\n".join([f"[agent]\n{_ends(item.text, 2_000)}", *calls])
        elif isinstance(item, Result):
            yield f"[result of {item.tool}]\n{_ends(item.text, 1_000)}"


def _take(pending: list[str], budget: int) -> list[str]:
    """Pop the next entries that fit together. One that is too large alone is cut."""
    taken = [_ends(pending.pop(), budget)]
    budget -= tokens.estimate(taken[0])
    while pending and (budget := budget - tokens.estimate(pending[-1]) - 2) >= 0:
        taken.append(pending.pop())
    return taken


def _ends(text: str, limit: int) -> str:
    if tokens.estimate(text) <= limit:
        return text
    return f"{tokens.head(text, limit * 2 // 3)}\n[...]\n{tokens.tail(text, limit // 4)}"
