"""What a conversation behind the gateway would have cost without it."""

from lowtide.core.events import Attempt, Reply, Route
from lowtide.core.prices import Usage
from lowtide.insight.misses import expired, started
from lowtide.insight.report import Step


class Baseline:
    """The client's own requests, each hitting the cache on the one before.

    It credits the client with no renewal, and charges it only with misses that it would have had
    too: after a pause, a switch of model, or a change to its own prefix.
    """

    def __init__(self) -> None:
        self._saved, self._known = 0.0, False
        self._prompt, self._sent = 0, 0.0  # the client's last request, and when it began

    @property
    def saved(self) -> float | None:
        """Net of summaries, renewals and the cache that rewrites broke. It may be negative."""
        return self._saved if self._known else None

    def step(self, reply: Reply, step: Step, route: Route | None) -> None:
        if (usage := reply.usage) is None:
            return
        earlier, self._prompt = self._prompt, reply.unshortened or usage.input
        idle, self._sent = expired(started(reply), self._sent, route), started(reply)
        if reply.unshortened is None or route is None or route.prices is None:
            return
        prompt, hit = reply.unshortened, usage.cache_read or 0
        missed_anyway = earlier > prompt or (step.miss and step.miss.cause != "rewrite")
        if idle and step.renewals:
            hit = 0
        elif prompt != usage.input and usage.cache_read is not None and not missed_anyway:
            hit = max(hit, earlier)
        hit = min(hit, prompt)
        written = prompt - hit if usage.cache_write else None
        theirs = Usage(prompt, usage.output, cache_read=hit, cache_write=written)
        self._saved += route.prices.cost(theirs) - route.prices.cost(usage)
        self._known = True

    def attempt(self, attempt: Attempt) -> None:
        if attempt.purpose in ("summary", "keep-warm"):
            self._saved -= attempt.cost or 0
