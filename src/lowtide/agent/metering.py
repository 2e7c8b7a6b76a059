"""Counting the cost of a server that reports no usage, so that a limit on cost still holds."""

from lowtide.core.events import Reply
from lowtide.core.live import Emit
from lowtide.core.prices import Prices, Usage
from lowtide.core.request import Provider, Request
from lowtide.core.tokens import message_tokens
from lowtide.plugins import Host


class Metered:
    """A provider whose unreported tokens are charged to the host at our estimate, uncached."""

    def __init__(self, provider: Provider, prices: Prices, host: Host) -> None:
        self._provider, self._prices, self._host = provider, prices, host

    async def complete(self, request: Request, emit: Emit) -> Reply:
        reply = await self._provider.complete(request, emit)
        reported = reply.usage or Usage(0, 0)
        prompt = output = 0
        if not reported.input:
            prompt = request.envelope.tokens + sum(item.tokens for item in request.items)
        if not reported.output and request.purpose != "keep-warm":
            written = (call.name + call.arguments for call in reply.calls)
            output = message_tokens(reply.text, reply.reasoning or "", *written)
        if (prompt or output) and not reported.billed:
            self._host.charge(self._prices.cost(Usage(prompt, output)))
        return reply

    async def limits(self) -> tuple[int, int | None] | None:
        return await self._provider.limits()

    async def aclose(self) -> None:
        await self._provider.aclose()
