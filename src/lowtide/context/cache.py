"""What is known of the provider's cache of the last request."""

from msgspec import Struct

from lowtide.core.events import Attempt, Reply

_A_HIT = 0.8  # of the prompt; providers round a hit down to whole blocks


class Cache(Struct):
    touched: float | None = None  # when a request that used it began, which is where a TTL starts
    size: int = 0  # the tokens that it holds; 0 if the provider has not said that it caches
    answered: float = 0.0  # when the model last replied
    misses: int = 0  # steps in a row with no hit reported
    renewals_cost: float = 0.0  # since that reply
    renewals_hit: bool = True  # False once this route has let one miss

    def is_warm(self, now: float, ttl: float | None) -> bool:
        # A clock that was set back leaves the age unknown.
        return self.touched is not None and (ttl is None or -1 <= now - self.touched <= ttl)

    def stepped(self, reply: Reply) -> None:
        usage = reply.usage
        if reply.finish == "interrupted":
            return  # it tells nothing, and its request can only have prolonged the cache
        self.touched, self.answered = reply.time - (reply.seconds or 0), reply.time
        self.size = usage.input if usage and (usage.cache_read or usage.cache_write) else 0
        self.misses = 0 if usage and usage.cache_read else self.misses + 1
        self.renewals_cost = 0.0

    def renewed(self, renewal: Attempt) -> None:
        usage = renewal.usage
        self.renewals_cost += renewal.cost or 0
        if renewal.error:
            self.size = 0  # no more in this pause
        elif usage is None or (usage.cache_read or 0) < usage.input * _A_HIT:
            self.renewals_hit = False
        elif self.touched is not None:
            self.touched = max(self.touched, renewal.time - (renewal.seconds or 0))
