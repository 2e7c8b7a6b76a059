"""A summary is asked for as the client asks for a step: same upstream, key, model and settings."""

from contextlib import aclosing

import httpx2
from msgspec import Struct

from lowtide.context import recall
from lowtide.core.errors import ModelError
from lowtide.core.events import Reflection, Reply
from lowtide.core.request import Request
from lowtide.gateway.asked import Asked
from lowtide.gateway.formats import MESSAGES
from lowtide.gateway.upstream import Outgoing, Upstream, content_of
from lowtide.mirror.rendering import render
from lowtide.mirror.styles import plain
from lowtide.models.faults import refusal
from lowtide.models.stream import reply_in

_SILENCE = 300.0  # seconds; no client waits for this request, so none would give up on it


class Source(Struct, frozen=True):
    """A request of the client, and the mirror as it was then."""

    asked: Asked
    reflections: list[Reflection]

    def outgoing(self, request: Request) -> Outgoing:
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
        written = body.for_summary(messages, request.max_tokens, alone=not items)
        return self.asked.outgoing.with_body(written).for_purpose(request.purpose)


async def complete(upstream: Upstream, outgoing: Outgoing, provider: str) -> Reply:
    """A request of the gateway's own. Raises `ModelError`."""
    try:
        async with aclosing(await upstream.send(outgoing, silence=_SILENCE)) as response:
            content = content_of(response, b"".join([raw async for raw in response.aiter_raw()]))
    except httpx2.HTTPError as error:
        raise ModelError(f"the upstream failed ({type(error).__name__})", "network") from error
    if response.status_code != 200:
        raise refusal(response.status_code, content, response.headers)
    return reply_in(provider, content)
