"""Noticing a cache that should be hit and is not. That multiplies the bill without a sign."""

import time

from msgspec import Struct

from lowtide.core.events import Item
from lowtide.core.prices import Usage
from lowtide.core.request import Request

_LEAST_CACHED = 4096  # tokens; no provider declines to cache a prompt of this size
_SURELY_WARM = 240  # seconds
_IN_A_ROW = 3  # an automatic cache is best effort, so one miss says nothing


class _Sent(Struct, frozen=True):
    last: Item
    length: int
    rewritten: int
    tokens: int
    started: float

    def is_prefix_of(self, request: Request) -> bool:
        if request.rewritten != self.rewritten or len(request.items) < self.length:
            return False
        return request.items[self.length - 1] is self.last


class Misses:
    def __init__(self) -> None:
        self._previous: _Sent | None = None
        self._count = 0
        self._told = False

    def persist(self, request: Request, usage: Usage, seconds: float) -> bool:
        """Note a step that took `seconds`. True once, when enough in a row have missed."""
        started, previous = time.monotonic() - seconds, self._previous
        self._previous = _Sent(
            last=request.items[-1],
            length=len(request.items),
            rewritten=request.rewritten,
            tokens=usage.input,
            started=started,
        )
        if previous is None or previous.tokens < _LEAST_CACHED or self._told:
            return False
        if started - previous.started < _SURELY_WARM and previous.is_prefix_of(request):
            missed = (usage.cache_read or 0) < previous.tokens // 2
            self._count = self._count + 1 if missed else 0
        self._told = self._count >= _IN_A_ROW
        return self._told
