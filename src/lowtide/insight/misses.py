"""Which requests missed the provider's cache, and why."""

from lowtide.core.events import Attempt, Reply, Route
from lowtide.core.prices import Usage
from lowtide.insight.report import Cause, Miss, Step

_LEAST_MISS = 1024  # caches store whole blocks, so a few tokens always fall short
_SHORTEST_TTL = 300  # assumed where the model's is unknown


class MissFinder:
    """Follows the requests of one conversation."""

    def __init__(self) -> None:
        self.revised = False  # history has changed since the last step
        self._touched = 0.0  # when the latest request that used this prefix began

    def renewed(self, attempt: Attempt) -> None:
        if attempt.usage:
            self._touched = max(self._touched, started(attempt))

    def step(
        self, reply: Reply, step: Step, previous: Step | None, route: Route | None
    ) -> Miss | None:
        idle = expired(started(reply), self._touched, route)
        revised, self.revised, self._touched = self.revised, False, started(reply)
        usage = reply.usage
        if not (usage and previous and (lost := _lost(usage, previous))):
            return None
        cause: Cause = "prefix"
        if step.model != previous.model:
            cause = "switch"
        elif idle:
            cause = "idle"
        # Some logs do not record their rewrites, but nothing else makes a context shrink so.
        elif revised or step.context < 0.8 * previous.context:
            cause = "rewrite"
        if route is None or (prices := route.prices) is None:
            return Miss(cause, lost, None)
        on_input, _ = prices.factors(usage.input)
        paid = prices.miss if usage.cache_write else prices.input
        return Miss(cause, lost, lost * (paid - prices.hit) * on_input / 1e6)


def started(request: Reply | Attempt) -> float:
    """When it was sent. Zero is unknown."""
    return request.time - (request.seconds or 0) if request.time else 0.0


def expired(now: float, touched: float, route: Route | None) -> bool:
    """A cache entry's life runs from the start of the last request that used it."""
    return bool(now and touched) and now - touched > ((route and route.cache_ttl) or _SHORTEST_TTL)


def _lost(usage: Usage, previous: Step) -> int:
    if usage.cache_read is None or previous.input_tokens is None:
        return 0
    expected = min(previous.input_tokens, usage.input)
    lost = expected - usage.cache_read
    return lost if lost > max(_LEAST_MISS, expected // 10) else 0
