"""One request to a model: send it, read the reply, and try again if that may help."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from msgspec import structs

from lowtide.config.catalog import off_peak_factor
from lowtide.config.model import Model
from lowtide.config.presets import preset_at
from lowtide.config.traits import Traits
from lowtide.core.errors import Fault, ModelError, UsageError
from lowtide.core.events import Envelope, Note, Reply, Result, User
from lowtide.core.live import Emit, Notice, Retrying
from lowtide.core.prices import Usage
from lowtide.core.request import Request
from lowtide.models import mending
from lowtide.models.dialect import Dialect
from lowtide.models.explaining import Explainer, cache_remedy
from lowtide.models.faults import Refusal
from lowtide.models.misses import Misses
from lowtide.models.stream import finished, read_into
from lowtide.models.transport import Transport, Unreachable

if TYPE_CHECKING:
    from lowtide.models.listing import ModelList

_REPORT_SECONDS = 2  # between reports of a call that is being written
FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 30
_LONGEST_WAIT = 300  # a server that asks for more is reported instead
_LONGEST_RENEWAL_WAIT = 2  # the entry is about to expire
_RETRIES = 5
_RETRIES_WHEN_LIMITED = 8  # at least 68 s, so a limit per minute has passed
_GREETING_TOKENS = 16
_LINGER = 0.25  # for the end of a finished stream, so that its connection can be used again
_PASSING: tuple[Fault, ...] = ("rate_limit", "server", "network", "stalled", "empty")
_HEADERS = {
    "user-agent": "lowtide",
    "content-type": "application/json",
    "accept-encoding": "identity",
}


class HttpProvider:
    """Requests may run at once. Only one that is answered changes how the next is written."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        model = dialect.model
        key = (model.config.api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UsageError(
                f"The key of {model.id} has a line break or a character outside ASCII."
                f" Copy it again into {model.key_source}.",
                code="bad-key",
                key="apiKey",
            )
        headers = _HEADERS | dialect.headers(key) | model.config.headers
        self._transport = Transport(model.base_url, headers, model.config.idle_timeout_seconds)
        self._path = dialect.path(self._transport.path)
        self._explainer = Explainer(model, self._transport.origin + self._path)
        self._preset = preset_at(model.base_url)
        self._misses = Misses()
        self._void_before = 0  # thinking before this event has been refused
        self._extras_passed = False  # the route has taken our extra fields, on results too
        self._plain_passed = False  # it has refused a request with them, and taken it without

    async def complete(self, request: Request, emit: Emit) -> Reply:
        retries = 0
        while True:
            try:
                reply = await self._mending(request, emit)
                if request.purpose == "keep-warm" or not _is_empty(reply):
                    return reply
                # The model may think that all is said, and the same request would get the same
                # reply. The turn asks in other words.
                if _follows_results(request):
                    return reply
                raise ModelError("", "empty", usage=reply.usage)
            except ModelError as error:
                self._retype(error, request)
                wait = self._wait(request, error, retries)
                if wait is None:
                    raise self._explainer.explained(error) from None
                emit(Retrying(self._explainer.cause(error), wait, error.usage, error.fault))
            retries += 1
            await asyncio.sleep(wait)

    async def limits(self) -> tuple[int, int | None] | None:
        told = (await self.listing.about(self.dialect.model.name)).config
        return (told.context_window, told.max_output_tokens) if told.context_window else None

    async def names(self) -> list[str]:
        """The models that the server offers."""
        try:
            return await self.listing.names()
        except ModelError as error:
            raise self._explainer.explained(error) from None

    async def greet(self) -> Reply:
        """The smallest request that shows the address, the key and the model's name to be right."""
        envelope = Envelope("", [], 0, 0)
        request = Request(envelope, [User("Say OK.", 0)], _GREETING_TOKENS, cache=False)
        try:
            return await self._mending(request, lambda _: None)
        except ModelError as error:
            raise self._explainer.explained(error) from None

    def use(self, model: Model) -> None:
        """The same route, now that more is known of its model."""
        self.dialect = type(self.dialect)(model)

    @property
    def listing(self) -> "ModelList":
        from lowtide.models.listing import ModelList

        return ModelList(self._transport, self._path)

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _mending(self, request: Request, emit: Emit) -> Reply:
        """Send the request, and again without each thing of ours that the route refuses."""
        if self._preset and not self._preset.local and self.dialect.model.keyless:
            raise ModelError("", "auth")
        first = dialect = self.dialect
        void_before, guessed = self._void_before, False

        def written() -> bytes:
            rewritten = max(request.rewritten, void_before)
            return dialect.body(structs.replace(request, rewritten=rewritten))

        body = written()
        while True:
            try:
                reply = await self._attempt(dialect, request, body, emit)
                break
            except Refusal as error:
                if error.fault not in ("invalid", "bad_request"):
                    raise
                cures = [*mending.mended(dialect.traits, str(error))]
                if mending.voids_thinking(str(error)):
                    void_before = max((item.seq for item in request.items), default=0) + 1
                elif not cures and self._may_dislike_extras(error):
                    cures, guessed = [mending.plain(dialect.traits)], True
                refused = body
                for traits in [*cures, dialect.traits]:
                    dialect = type(dialect)(dialect.model, traits)
                    if (body := written()) != refused:
                        break
                else:
                    raise
                emit(Retrying(self._explainer.cause(error), 0, fault=error.fault))
        if request.purpose == "step":
            self._void_before = void_before
            if request.cache and not guessed and _follows_results(request):
                self._extras_passed = True
        # A passing fault looks like a dislike, and to drop marks is dear: it must happen twice.
        if guessed and not self._plain_passed:
            self._plain_passed = True
        elif dialect.traits != first.traits:
            self._adopt(dialect.traits, emit)
        return reply

    def _may_dislike_extras(self, error: Refusal) -> bool:
        foreign = self.dialect.model.provider != "anthropic"  # marks belong to that format
        return foreign and error.status in (400, 422) and not self._extras_passed

    def _adopt(self, traits: Traits, emit: Emit) -> None:
        model = self.dialect.model
        if self.dialect.traits.cache_marks and not traits.cache_marks:
            emit(
                Notice(
                    f"{model.id} refuses cache marks, so they are left out.",
                    warning=True,
                    code="no-cache-marks",
                    values={"model": model.id},
                )
            )
        self.dialect = type(self.dialect)(model, traits)

    async def _attempt(self, dialect: Dialect, request: Request, body: bytes, emit: Emit) -> Reply:
        purpose = {} if request.purpose == "step" else {"X-Request-Purpose": request.purpose}
        partial = dialect.partial()
        started, first_token = time.monotonic(), None
        reported, reported_at = None, started

        def progress() -> None:
            nonlocal first_token, reported, reported_at
            if first_token is None and partial.begun:
                first_token = time.monotonic() - started
            for delta in partial.deltas():
                if request.purpose != "keep-warm":
                    emit(delta)
            if time.monotonic() - reported_at >= _REPORT_SECONDS:
                call, reported_at = partial.call_so_far(), time.monotonic()
                if call and call != reported:
                    emit(reported := call)

        try:
            async with aclosing(self._transport.stream(self._path, body, purpose)) as chunks:
                await read_into(partial, chunks, progress)
                await _drain(chunks)
        except ModelError as error:
            # A reply that has said why it stopped is whole, whatever became of its connection.
            if partial.finish is None or error.fault not in ("network", "stalled"):
                raise
        partial.usage = self._priced(partial.usage)
        reply = finished(partial)
        seconds = time.monotonic() - started
        reply.first_token = seconds if first_token is None else first_token
        if dialect.hides_cap and reply.usage and reply.usage.output == request.max_tokens:
            reply.finish = "length"
        if request.purpose == "step" and reply.usage:
            self._watch_cache(request, reply.usage, seconds, emit)
        return reply

    def _priced(self, usage: Usage | None) -> Usage | None:
        """The server's own bill counts unless the settings or the catalog give the prices."""
        model = self.dialect.model
        if usage is None or not model.config.prices or model.priced_by in ("server", "library"):
            return usage
        factor = off_peak_factor(model, time.time())
        billed = None if factor == 1 else model.config.prices.cost(usage) * factor
        return structs.replace(usage, billed=billed)

    def _watch_cache(self, request: Request, usage: Usage, seconds: float, emit: Emit) -> None:
        model = self.dialect.model
        prices = model.config.prices
        matters = prices.hit < prices.input if prices else model.traits.cache_marks
        if matters and request.items and self._misses.persist(request, usage, seconds):
            text = (
                f"{model.id} is not reading its prompt cache, so each step costs several times "
                f"what it should. {cache_remedy(model, model.traits)} "
                "`lowtide check-model` tries the route."
            )
            emit(Notice(text, warning=True, code="cache-not-hit", values={"model": model.id}))

    def _retype(self, error: ModelError, request: Request) -> None:
        """Two refusals mean something else on some routes or requests."""
        if not isinstance(error, Refusal):
            return
        if error.may_be_throttle and self.dialect.traits.throttles_as_quota:
            error.fault = error.code = "rate_limit"
        shows = (item.images for item in request.items if isinstance(item, Result | User))
        if error.needs_fewer_images and any(shows):
            error.fault = error.code = "too_large"

    def _wait(self, request: Request, error: ModelError, retries: int) -> float | None:
        """Seconds until the next attempt, or None to give up."""
        allowed = self.dialect.model.config.max_retries
        if allowed is None:
            allowed = _RETRIES_WHEN_LIMITED if error.fault == "rate_limit" else _RETRIES
        if request.purpose != "step":  # the caller has other ways, or can do without
            allowed = 0 if error.fault in ("stalled", "empty") else min(allowed, 1)
        passing = error.fault in _PASSING
        if isinstance(error, Refusal) and error.should_retry is not None:
            passing = error.should_retry and error.fault not in ("overflow", "too_large")
        if not passing or retries >= allowed:
            return None
        if isinstance(error, Unreachable) and not self._transport.answered:
            return None  # far more likely a wrong address than an outage
        if error.retry_after is not None:
            longest = _LONGEST_RENEWAL_WAIT if request.purpose == "keep-warm" else _LONGEST_WAIT
            return error.retry_after if error.retry_after <= longest else None
        backoff = min(FIRST_BACKOFF * 2.0 ** min(retries, 16), _LONGEST_BACKOFF)
        return backoff * random.uniform(0.75, 1)


def _is_empty(reply: Reply) -> bool:
    return reply.finish == "stop" and not (reply.text.strip() or reply.calls or reply.reasoning)


def _follows_results(request: Request) -> bool:
    """Whether nothing has been said since the last results, except by the harness."""
    said = (
        item
        for item in reversed(request.items)
        if not (isinstance(item, Note) or (isinstance(item, Reply) and _is_empty(item)))
    )
    latest = next(said, None)
    return request.purpose == "step" and isinstance(latest, Result)


async def _drain(chunks: AsyncGenerator[bytes]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER):
            async for _ in chunks:
                pass
