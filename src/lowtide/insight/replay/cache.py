"""A model of a hosted prefix cache: it hits only where a prefix was stored, and it forgets."""

from lowtide.core.events import Item, Reply
from lowtide.core.request import Request

_BLOCK = 128


class PrefixCache:
    """Stores the end of each request, and the start that two unlike requests have in common.

    With `keeps_replies`, the reply is stored with its request and a hit is whole blocks, as where
    caching is automatic. Otherwise a hit ends exactly at a breakpoint.
    """

    def __init__(self, ttl: float | None, scale: float, *, keeps_replies: bool) -> None:
        self._ttl, self._scale, self._keeps_replies = ttl, scale, keeps_replies
        self.sizes: dict[int, int] = {}  # by seq, where better known than an item's own estimate
        self._used: dict[int, float] = {}  # a stored prefix -> when it was last used
        self._chain: list[tuple[int, int]] = []  # each prefix of the last request, and its size
        self._last: tuple[object, ...] = ()
        self._newest: Item | None = None

    def send(self, request: Request, now: float) -> tuple[int, int]:
        """The prompt's tokens, and how many of them hit."""
        items, earlier, length = request.items, self._chain, len(self._chain)
        state = (request.envelope.seq, request.rewritten)
        extends = state == self._last and 1 < length <= len(items) + 1
        if not (extends := extends and items[length - 2] is self._newest):
            self._chain = [(hash(request.envelope.seq), request.envelope.tokens)]
        chain = self._chain
        for item in items[len(chain) - 1 :]:
            prefix, size = chain[-1]
            size += self.sizes.get(item.seq, item.tokens)
            chain.append((hash((prefix, item.seq, item.tokens)), size))
        self._last, self._newest = state, items[-1] if items else None

        end = next((i for i in range(len(items), -1, -1) if self._holds(chain[i][0], now)), None)
        if end is not None:
            self._used[chain[end][0]] = now
            if self._keeps_replies and end < len(items) and isinstance(items[end], Reply):
                end += 1
        if not extends and (shared := [a for a, b in zip(chain, earlier, strict=False) if a == b]):
            self._used[shared[-1][0]] = now
        self._used[chain[-1][0]] = now
        if not self._keeps_replies:
            self._used[chain[0][0]] = now  # the system prompt has a breakpoint of its own
        block = _BLOCK if self._keeps_replies else 1
        hit = 0 if end is None else round(chain[end][1] * self._scale) // block * block
        return round(chain[-1][1] * self._scale), hit

    def _holds(self, prefix: int, now: float) -> bool:
        used = self._used.get(prefix)
        return used is not None and (self._ttl is None or now - used <= self._ttl)
