"""The second part of a fold: asking for a summary, first as cheaply as can be, then as surely."""

import re
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from lowtide.context import markers
from lowtide.context.budget import Budget
from lowtide.context.compaction import transcript
from lowtide.context.compaction.plan import FoldPlan
from lowtide.context.extension import Summarizer
from lowtide.context.settings import Compaction
from lowtide.core import tokens
from lowtide.core.errors import LowtideError, ModelError
from lowtide.core.events import Attempt, Envelope, Item, Note, Reply, Summary
from lowtide.core.live import Compacting, Delta, Emit, Live
from lowtide.core.prices import Prices, cost_of
from lowtide.core.prompts import prompt
from lowtide.core.request import Request
from lowtide.core.text import clean, without_thinking

Complete = Callable[[Request, Emit], Awaitable[Reply]]

_WORDS = 1_600
TOKENS_A_WORD = 2.5  # in a summary that is full of code
_OVERSHOOT = 1.8  # a summary may be this many times the length asked for
_WITH_THINKING = 24_000  # tokens of output
_SHORTEST = 10  # tokens
_SHRINKS = 4
_NOT_A_SUMMARY = (
    r"(?i)\W*(?:error\b|(?:i'?m |i am )?sorry|i can(?:no|')t|i'?m unable|!doctype|html\b|upstream"
    r"|internal server|bad gateway|service unavailable|rate limit|too many requests|request failed"
    r"|connection (?:error|reset|refused)|network error|api error|tool_call|dsml|很?抱歉|对不起)"
)


class SummaryFailed(LowtideError):
    pass


class _TooLarge(SummaryFailed):
    """The request was refused for its size."""


class SummaryModel(Struct, frozen=True):
    """A model that writes summaries. None for `budget` means the conversation's own model."""

    model: str
    complete: Complete
    prices: Prices | None = None
    budget: Budget | None = None


class Progress:
    """What writing one summary has taken so far. It outlives a failure or a cancellation."""

    def __init__(self, clock: Callable[[], float], emit: Emit) -> None:
        self.clock, self._emit = clock, emit
        self.started = clock()
        self.attempts: list[Attempt] = []
        self.request: Request | None = None  # the one that is on its way
        self.chars = 0

    def since(self, start: float) -> float:
        return round(max(0.0, self.clock() - start), 3)

    def follow(self, event: Live) -> None:
        if isinstance(event, Delta):
            self.chars += len(event.text)
            self._emit(Compacting(self.chars))


async def summarise(
    plan: FoldPlan,
    author: SummaryModel | Summarizer,
    settings: Compaction,
    budget: Budget,
    progress: Progress,
) -> Summary:
    """A summary that has passed every check, or `SummaryFailed`. Nothing is logged."""
    if isinstance(author, SummaryModel):
        return await _Ladder(plan, author, settings, author.budget or budget, progress).climb()
    try:
        text = without_thinking(clean(await author(list(plan.span), plan.fold.focus)))
        fault = _fault_in(text, plan.longest)
    except Exception as error:  # a plugin may raise anything
        fault = f"the summarizer `{settings.summarizer}` raised {error!r}"
    if fault:
        progress.attempts.append(Attempt("summary", settings.summarizer, error=fault))
        raise SummaryFailed(fault)
    return plan.summary(text, "plugin", of=plan.span)


def words_within(longest: int) -> int:
    """The length to ask for, if `longest` tokens are accepted. Models overshoot."""
    return max(30, min(_WORDS, round(longest / _OVERSHOOT / TOKENS_A_WORD / 10) * 10))


class _Ladder:
    """The live request with an instruction after it; then a transcript; then that in pieces."""

    def __init__(
        self,
        plan: FoldPlan,
        model: SummaryModel,
        settings: Compaction,
        budget: Budget,
        progress: Progress,
    ) -> None:
        self._plan, self._model, self._settings = plan, model, settings
        self._budget, self._progress = budget, progress
        self._output = min(budget.max_output, settings.max_tokens or _WITH_THINKING)

    async def climb(self) -> Summary:
        plan, retries = self._plan, self._settings.compaction_retries
        tries = 2 if retries is None else 1 + retries
        failure = SummaryFailed("no request for it fits the window")
        if self._model.budget is None and (request := self._live_request()):
            try:
                text = await self._ask(request, plan.longest)
                return plan.summary(text, "cached", of=request.items[:-1])
            except _TooLarge as error:
                failure = error  # that was no fair try
            except SummaryFailed as error:
                failure, tries = error, tries - 1
        for _ in range(tries):
            try:
                return await self._from_transcript()
            except SummaryFailed as error:
                failure = error
        raise failure

    def _live_request(self) -> Request | None:
        """Same tools, same effort and same prefix, so that it hits the cache."""
        plan, longest = self._plan, min(self._plan.longest, self._output)
        instruction = _note(self._instruction(longest))
        for items in (plan.prefix, plan.span):
            size = plan.envelope.tokens + sum(item.tokens for item in (*items, instruction))
            left = self._budget.beside(round(size * plan.scale))
            if left >= min(self._output, words_within(longest) * TOKENS_A_WORD * 1.25):
                return self._request(plan.envelope, [*items, instruction], min(left, self._output))
        return None

    async def _from_transcript(self) -> Summary:
        """No tools to call and little thinking; in pieces, if the window is too small."""
        plan, budget, system = self._plan, self._budget, prompt("summary-system")
        envelope = Envelope(system, [], tokens.message_tokens(system), 0)
        output = min(self._output, budget.window // 4)
        longest = min(plan.longest, round(output * 1.25 / plan.scale))
        room = round(min(budget.window - output, budget.limit) * 0.9 / plan.scale)
        instruction = self._instruction(longest)
        piece = max(200, room - longest - tokens.estimate(instruction) - 200)
        summary = plan.earlier.summary if plan.earlier else ""
        pending, pieces, shrinks = transcript.entries(plan.span), 0, 0
        while pending:
            taken = transcript.first_within(pending, piece)
            text = prompt(
                "summary-transcript",
                earlier=markers.escaped(tokens.head(summary, longest)) or "(none)",
                transcript=markers.escaped("\n\n".join(taken)),
                instruction=instruction,
            )
            try:
                request = self._request(envelope, [_note(text)], output, terse=True)
                summary = await self._ask(request, longest)
            except _TooLarge:
                if shrinks == _SHRINKS:
                    raise
                shrinks += 1
                piece = max(200, min(piece, tokens.estimate(text)) // 2)
                output = max(output // 2, min(output, 1_500))
            else:
                pending, pieces = pending[len(taken) :], pieces + 1
        return plan.summary(summary, "chunked" if pieces > 1 else "transcript", of=plan.span)

    async def _ask(self, request: Request, longest: int) -> str:
        progress, attempt = self._progress, Attempt("summary", self._model.model)
        started, text, failed = progress.clock(), "", SummaryFailed
        progress.request = request
        try:
            reply = await self._model.complete(request, progress.follow)
        except ModelError as error:
            attempt.error, attempt.usage = str(error), error.usage
            if error.fault in ("overflow", "too_large"):
                failed = _TooLarge
        else:
            text, attempt.usage = without_thinking(reply.text), reply.usage
            if reply.calls:
                attempt.error = "the model called a tool instead"
            elif reply.finish != "stop":
                attempt.error = "it was cut off"
            else:
                attempt.error = _fault_in(text, longest)
        attempt.cost = cost_of(attempt.usage, self._model.prices)
        attempt.seconds = progress.since(started)
        progress.request = None
        progress.attempts.append(attempt)
        if attempt.error:
            raise failed(attempt.error)
        return text

    def _request(
        self, envelope: Envelope, items: Sequence[Item], max_tokens: int, *, terse: bool = False
    ) -> Request:
        return Request(
            envelope,
            items,
            max_tokens,
            purpose="compaction",
            session=self._plan.session,
            rewritten=self._plan.rewritten,
            terse=terse,
            cache=self._plan.cached and not terse,  # nothing will ever read an entry for it
        )

    def _instruction(self, longest: int) -> str:
        plan, focus = self._plan, self._plan.fold.focus
        return prompt(
            "summary",
            words=words_within(longest),
            outline=self._settings.summary_prompt or prompt("summary-outline"),
            quotes=prompt("summary-rules" if plan.restate_rules else "summary-quoted"),
            focus=f"\n\nThe user asks you to focus on: {focus}" if focus else "",
        )


def _fault_in(text: str, longest: int) -> str | None:
    """Why `text` cannot stand for a span of history, if it cannot."""
    size = tokens.estimate(text)
    if size < _SHORTEST:
        return "it was too short to be a summary" if text else "it was empty"
    if (size < 200 or text.startswith("<")) and re.match(_NOT_A_SUMMARY, text):
        return "it was an error or a refusal"
    if size > longest:
        return f"it had {size:,} tokens, where {longest:,} were allowed"
    return None


def _note(text: str) -> Note:
    return Note(text, tokens.message_tokens(text))
