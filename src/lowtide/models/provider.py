"""One request to a model: send it, read the stream, try again, and say what went wrong."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from msgspec import to_builtins

from lowtide.config.catalog import PROVIDER_DEFAULTS
from lowtide.config.secrets import secrets_in
from lowtide.core.errors import Fault, ModelError, UsageError
from lowtide.core.events import Note, Reply, Result
from lowtide.core.live import Emit, Retrying
from lowtide.core.redactor import Redactor
from lowtide.core.request import Request
from lowtide.core.text import inert, one_line
from lowtide.models.dialect import Dialect
from lowtide.models.faults import Refusal
from lowtide.models.reader import Reader
from lowtide.models.transport import Transport, Unreachable

FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 30
_LONGEST_WAIT = 300  # a server that asks for more is reported instead
_LINGER = 0.25  # for the end of a finished stream, so that its connection can be used again
_PASSING: tuple[Fault, ...] = ("rate_limit", "server", "network", "stalled", "empty")
_HEADERS = {
    "user-agent": "lowtide",
    "content-type": "application/json",
    "accept-encoding": "identity",
}
_ACCOUNTS: dict[Fault, tuple[str, str]] = {
    "overflow": ("refused the request as too long", ""),
    "too_large": ("refused the request as too many bytes", ""),
    "rate_limit": ("is rate limited", "Wait, then try again."),
    "quota": ("is out of quota or credit", "Top up the account, or choose another model."),
    "auth": ("refused the key", "Check the key in {source}."),
    "bad_request": ("refused the request", ""),
    "server": ("failed", "Try again later."),
    "network": ("lost its connection", "Check the network, then try again."),
    "stalled": ("stalled", "If the server is only slow, raise idleTimeoutSeconds."),
    "empty": ("sent an empty reply", "Try again."),
}


class HttpProvider:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._model = model = dialect.model
        self._key = (model.config.api_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(
                f"The key of {model.id} has a line break or a character outside ASCII."
                f" Copy it again into {model.key_source}."
            )
        headers = _HEADERS | dialect.headers(self._key) | model.config.headers
        self._transport = Transport(model.base_url, headers, model.config.idle_timeout_seconds)
        self._path = dialect.path(self._transport.path)
        self._redactor = Redactor(secrets_in([model.base_url, to_builtins(model.config)]))

    async def complete(self, request: Request, emit: Emit) -> Reply:
        hosted = any(
            f"//{self.dialect.host}/" in f"{url}/" for url, _ in PROVIDER_DEFAULTS.values()
        )
        if hosted and self._keyless:
            raise self._explained(ModelError("", "auth"))
        retries, mended = 0, False
        # After results, an empty reply may mean that all is said. Claude's does, and would come
        # again. Another model's may be a fault, so it is asked once more.
        may_end = _follows_results(request)
        believed = self.dialect.claude
        while True:
            try:
                reply = await self._attempt(request, emit)
                last = retries >= self._model.config.max_retries
                if not _is_empty(reply) or (may_end and (believed or last)):
                    return reply
                believed = True
                raise ModelError("", "empty", usage=reply.usage)
            except ModelError as error:
                if error.fault == "bad_request" and not mended:
                    mended = True
                    if better := self.dialect.mended(request, error):
                        request = better
                        continue
                wait = self._wait(request, error, retries)
                if wait is None:
                    raise self._explained(error) from None
                emit(Retrying(self._account(error), wait, error.usage))
            retries += 1
            await asyncio.sleep(wait)

    async def limits(self) -> tuple[int, int | None] | None:
        from lowtide.models.limits import ask_limits

        return await ask_limits(self._transport, self._path, self._model.name)

    async def aclose(self) -> None:
        await self._transport.aclose()

    @property
    def _keyless(self) -> bool:
        return not (self._key or self._model.config.headers)

    async def _attempt(self, request: Request, emit: Emit) -> Reply:
        purpose = {"X-Request-Purpose": "compaction"} if request.purpose == "compaction" else {}
        body = self.dialect.body(request)
        reader = Reader(self.dialect.draft())
        started, first_token = time.monotonic(), None
        try:
            async with aclosing(self._transport.stream(self._path, body, purpose)) as chunks:
                async for chunk in chunks:
                    reader.feed(chunk)
                    if first_token is None and reader.draft.begun:
                        first_token = time.monotonic() - started
                    for delta in reader.draft.deltas():
                        emit(delta)
                    if reader.draft.closed:
                        await _drain(chunks)
                        break
        except ModelError as error:
            # A reply that has said why it stopped is whole, whatever became of its connection.
            if reader.draft.finish is None or error.fault not in ("network", "stalled"):
                raise
        reply = reader.reply()
        for delta in reader.draft.deltas():
            emit(delta)
        if self.dialect.hides_cap and reply.usage and reply.usage.output == request.max_tokens:
            reply.finish = "length"
        reply.first_token = time.monotonic() - started if first_token is None else first_token
        return reply

    def _wait(self, request: Request, error: ModelError, retries: int) -> float | None:
        """Seconds until the next attempt, or None to give up."""
        allowed = self._model.config.max_retries
        if request.purpose == "compaction":  # the caller has other ways to make a summary
            allowed = 0 if error.fault in ("stalled", "empty") else min(allowed, 1)
        passing = error.fault in _PASSING
        if isinstance(error, Refusal) and error.should_retry is not None:
            passing = error.should_retry and error.fault not in ("overflow", "too_large")
        if not passing or retries >= allowed:
            return None
        if isinstance(error, Unreachable) and not self._transport.answered:
            return None  # far more likely a wrong address than an outage
        if error.retry_after is not None:
            return error.retry_after if error.retry_after <= _LONGEST_WAIT else None
        backoff = min(FIRST_BACKOFF * 2.0 ** min(retries, 16), _LONGEST_BACKOFF)
        return backoff * random.uniform(0.75, 1)

    def _account(self, error: ModelError) -> str:
        said = one_line(inert(self._redactor.text(str(error))), 400).rstrip(".")
        if isinstance(error, Unreachable):
            return f"Cannot reach {self._model.id} at {said}."
        status = f" (HTTP {error.status})" if error.status else ""
        return f"{self._model.id} {_ACCOUNTS[error.fault][0]}{status}{said and ': '}{said}."

    def _explained(self, error: ModelError) -> ModelError:
        """The same error, as one line with a remedy and without the key."""
        source = self._model.key_source
        account, remedy = self._account(error), _ACCOUNTS[error.fault][1].format(source=source)
        if error.fault == "auth" and self._keyless:
            account, remedy = f"{self._model.id} needs a key.", f"Set it in {source}."
        elif isinstance(error, Unreachable):
            remedy = "Check baseURL, and that the server is running."
            if "CERTIFICATE_VERIFY_FAILED" in account:
                remedy = "If you trust its certificate authority, name its file in SSL_CERT_FILE."
        elif error.fault == "bad_request" and error.status in (*range(200, 400), 404, 405):
            url = self._redactor.text(self._transport.origin + self._path)
            remedy = f"Check baseURL and the model's name: this went to {url}."
        elif error.fault == "bad_request" and "use /v1/responses" in str(error):
            remedy = "Set the model's provider to openai-responses."
        elif error.fault == "rate_limit" and error.retry_after:
            remedy = f"Try again in {error.retry_after:.0f} s."
        error.args = (f"{account} {remedy}".strip(),)
        return error


def _is_empty(reply: Reply) -> bool:
    return reply.finish == "stop" and not (reply.text.strip() or reply.calls or reply.reasoning)


def _follows_results(request: Request) -> bool:
    latest = next((item for item in reversed(request.items) if not isinstance(item, Note)), None)
    return request.purpose == "step" and isinstance(latest, Result)


async def _drain(chunks: AsyncGenerator[bytes]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER):
            async for _ in chunks:
                pass
