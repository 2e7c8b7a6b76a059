"""Counting the cost of the tokens that a server does not report, so that a limit on cost holds."""

from lowtide.context.truncation import take_at_least
from lowtide.core.events import Reply
from lowtide.core.live import Emit
from lowtide.core.prices import Prices, Usage
from lowtide.core.request import Provider, Request
from lowtide.core.tokens import message_tokens
from lowtide.plugins import Host

_LEAST_OUTPUT = 0.2  # of our estimate; a count under that is not believed


class Metered:
    """A provider whose unreported tokens are charged to the host at our estimate."""

    def __init__(self, provider: Provider, prices: Prices, host: Host) -> None:
        self._provider, self._prices, self._host = provider, prices, host
        self._cached = 0  # the last prompt's size, once the server has shown that it can count

    async def complete(self, request: Request, emit: Emit) -> Reply:
        reply = await self._provider.complete(request, emit)
        reported = reply.usage or Usage(0, 0)
        size = request.tokens
        prompt = size - reported.input if _is_too_few(reported.input, size, request) else 0
        # A server that counted a whole prompt, and then far less, leaves out its cache hits.
        hits = min(prompt, self._cached) if reported.input else 0
        if self._cached or not prompt:
            self._cached = size
        calls = (call.name + call.arguments for call in reply.calls)
        written = message_tokens(reply.text, reply.reasoning or "", *calls)
        is_short = reported.output < written * _LEAST_OUTPUT and request.purpose != "keep-warm"
        output = written - reported.output if is_short else 0
        if (prompt or output) and not reported.billed:
            self._host.charge(self._prices.cost(Usage(prompt, output, cache_read=hits)))
        return reply

    async def limits(self) -> tuple[int, int | None] | None:
        return await self._provider.limits()

    async def aclose(self) -> None:
        await self._provider.aclose()


def _is_too_few(counted: int, size: int, request: Request) -> bool:
    """Being far under our estimate is no proof: lines of dots and images are cheap. Words are."""
    beyond_envelope = counted - request.envelope.tokens // 2
    return counted < size / 2 and take_at_least(request.items, beyond_envelope)
