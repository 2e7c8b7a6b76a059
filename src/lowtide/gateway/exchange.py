"""One request of a client, from when it is shaped until its response has been logged."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

import httpx2
from msgspec import Struct

from lowtide.core.errors import ModelError
from lowtide.core.events import Attempt, Reply
from lowtide.gateway.asked import Asked
from lowtide.gateway.conversation import Conversation, Shaped
from lowtide.gateway.formats import MESSAGES, Body
from lowtide.gateway.metrics import Ending
from lowtide.gateway.upstream import Outgoing, content_of
from lowtide.models.faults import refusal
from lowtide.models.stream import reply_in

_LONGEST_HEARD = 64 << 20  # bytes; a longer response is relayed, and not read
_READ_AT_ONCE = 64 << 10  # bytes; a longer one is read in a thread, while the others flow
_SIGNATURE = re.compile(r"signature.{1,20}thinking")


class Heard(Struct):
    """A response as it goes by. It is read only when it has ended."""

    started: float = 0.0
    response: httpx2.Response | None = None
    ending: Ending = "abandoned"
    first_token: float | None = None
    data: bytearray = bytearray()

    def add(self, chunk: bytes) -> None:
        if self.first_token is None and b"delta" in chunk:
            self.first_token = round(time.monotonic() - self.started, 3)
        if len(self.data) < _LONGEST_HEARD:
            self.data += chunk

    def reply(self, provider: str) -> Reply | ModelError:
        if self.response is None:
            return ModelError(f"no response came: the request was {self.ending}", "network")
        content = content_of(self.response, bytes(self.data))
        if self.response.status_code != 200:
            return refusal(self.response.status_code, content, self.response.headers)
        try:
            return reply_in(provider, content)
        except ModelError as error:
            return error


class Exchange:
    """A request that goes through as it is."""

    is_logged = may_mend = False

    def __init__(self, outgoing: Outgoing) -> None:
        self.outgoing = outgoing

    async def mend(self, response: httpx2.Response, raw: bytes) -> bool:
        """Given a refusal, change `outgoing` so that it is worth sending again, if that can be."""
        return False

    def release(self) -> None:
        """The request will not be sent again, and a stream may last for minutes."""
        self.outgoing = self.outgoing.with_body(b"")

    async def end(self, heard: Heard) -> Ending:
        """Log the response, and say what the client got."""
        return heard.ending


class Understood(Exchange):
    """A request to a model. With no `shaped`, the engine or the store has failed on it.

    `conversation` finds its conversation, which may have left memory while the reply streamed.
    `guarded` counts and swallows a failure, and `refused` counts a rewrite that was refused.
    """

    def __init__(
        self,
        asked: Asked,
        shaped: Shaped | None,
        *,
        conversation: Callable[[], Conversation],
        guarded: Callable[[], AbstractContextManager[None]],
        refused: Callable[[ModelError], None],
    ) -> None:
        self._asked: Asked | None = asked
        self._shaped: Shaped | None = None
        self._terms, self._aside = asked.terms, asked.aside
        self._provider = asked.body.format.provider
        self._conversation, self._guarded, self._refused = conversation, guarded, refused
        self.is_logged, self.may_mend = shaped is not None, not asked.terms.observed
        self._use(shaped, asked)

    async def mend(self, response: httpx2.Response, raw: bytes) -> bool:
        asked, shaped = self._asked, self._shaped
        assert asked
        error = refusal(response.status_code, content_of(response, raw), response.headers)
        if asked.body.format is MESSAGES and _SIGNATURE.search(str(error)):
            return await self._unsign(asked)
        if shaped is None:
            return False
        if error.fault in ("overflow", "too_large"):
            smaller = None
            with self._guarded():
                if not asked.aside:
                    smaller = await self._conversation().recover(asked, shaped.step, error)
            if smaller:
                self._use(smaller, asked)
            return smaller is not None
        if shaped.outgoing is asked.outgoing or not shaped.fits_whole:
            return False
        self._refused(error)  # the fault may be ours, and must not stop the client for good
        self._use(None, asked)
        return True

    def release(self) -> None:
        super().release()
        self._asked = self._shaped = None

    async def end(self, heard: Heard) -> Ending:
        if not self.is_logged:
            return heard.ending
        seconds, ending = round(time.monotonic() - heard.started, 3), heard.ending
        with self._guarded():
            if len(heard.data) > _READ_AT_ONCE:
                reply = await asyncio.to_thread(heard.reply, self._provider)
            else:
                reply = heard.reply(self._provider)
            attempt = Attempt(
                "aside" if self._aside else "step", usage=reply.usage, seconds=seconds
            )
            if isinstance(reply, ModelError):
                attempt.error, ending = str(reply), "error" if ending == "whole" else ending
            else:
                ending = "whole"  # a client need not wait for what follows the last event
            if isinstance(reply, Reply) and self._step:
                reply.seconds, reply.first_token = seconds, heard.first_token
                await self._conversation().record(self._terms, self._step, reply)
            else:
                await self._conversation().note(self._terms, attempt)
        return ending

    def _use(self, shaped: Shaped | None, asked: Asked) -> None:
        self._shaped, self.outgoing = shaped, shaped.outgoing if shaped else asked.outgoing
        self._step = shaped.step if shaped and not asked.aside else None

    async def _unsign(self, asked: Asked) -> bool:
        """Thinking is signed for the history that was sent, which need not be this one."""
        body = asked.body if self.outgoing is asked.outgoing else Body(MESSAGES, self.outgoing.body)
        unsigned = [*map(asked.history.style.unsigned, body.messages)]
        if all(new is old for new, old in zip(unsigned, body.messages, strict=True)):
            return False
        self.outgoing = self.outgoing.with_body(body.with_messages(unsigned))
        if self._step:
            with self._guarded():
                await self._conversation().unsign()
        return True
