"""Summaries and renewals are asked for as the client asks: same upstream, key, model, settings."""

from contextlib import aclosing

import httpx2
from msgspec import Struct

from lowtide.context import recall
from lowtide.core.errors import ModelError
from lowtide.core.events import Reflection, Reply
from lowtide.core.request import Request
from lowtide.gateway.asked import Asked
from lowtide.gateway.formats import MESSAGES
from lowtide.gateway.upstream import Upstream, content_of
from lowtide.mirror.rendering import render
from lowtide.mirror.styles import plain
from lowtide.models.faults import refusal
from lowtide.models.stream import reply_in

# Seconds. No client waits for these requests, so none would give up on them.
_SILENCE, _RENEWAL_SILENCE = 300.0, 30.0


class Precedent(Struct, frozen=True):
    """A request of the client, and the mirror as it was then."""

    asked: Asked
    reflections: list[Reflection]

    async def complete(self, upstream: Upstream, request: Request) -> Reply:
        """Raises `ModelError`."""
        renewal = request.purpose == "keep-warm"
        body = self._renewal(request) if renewal else self._summary(request)
        outgoing = self.asked.outgoing.with_body(body).for_purpose(request.purpose)
        silence = _RENEWAL_SILENCE if renewal else _SILENCE
        try:
            async with aclosing(await upstream.send(outgoing, silence)) as response:
                raw = b"".join([chunk async for chunk in response.aiter_raw()])
        except httpx2.HTTPError as error:
            raise ModelError(f"the upstream failed ({type(error).__name__})", "network") from error
        if response.status_code != 200:
            raise refusal(response.status_code, content_of(response, raw), response.headers)
        return reply_in(self.asked.body.format.provider, content_of(response, raw))

    def _renewal(self, request: Request) -> bytes:
        body = self.asked.body
        messages = render(self.asked.history, self.reflections, request.items, request.rewritten)
        return body.for_renewal(body.marked(messages), self.asked.traits)

    def _summary(self, request: Request) -> bytes:
        body, history = self.asked.body, self.asked.history
        *items, instruction = request.items
        text = recall.text_of(instruction) or ""
        if not items:
            messages = [history.style.user(f"{request.envelope.system}\n\n{text}")]
        else:
            messages = render(history, self.reflections, items, request.rewritten)
            # There a system message may stand only before a reply.
            while body.format is MESSAGES and plain(messages[-1])["role"] == "system":
                messages.pop()
            messages = [*body.marked(messages), history.style.user(text)]
        return body.for_summary(messages, request.max_tokens, alone=not items)
