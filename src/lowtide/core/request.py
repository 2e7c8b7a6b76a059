"""A request to a model, before any wire format."""

from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct

from lowtide.core.events import Envelope, Item, Reply
from lowtide.core.live import Emit


class Request(Struct, frozen=True):
    """An item is the same object in every request until it is rewritten, so encode it once."""

    envelope: Envelope
    items: Sequence[Item]
    max_tokens: int
    purpose: Literal["step", "compaction", "keep-warm"] = "step"
    session: str = ""
    # The number of the latest rewrite. A signature on older thinking no longer matches history.
    rewritten: int = 0
    # Think as little as the model allows. This forfeits the cache, so it writes no entry either.
    terse: bool = False
    # False on a cold cache that no later request will read: no entry is asked for, or paid for.
    cache: bool = True

    @property
    def tokens(self) -> int:
        """Our estimate of the whole prompt."""
        return self.envelope.tokens + sum(item.tokens for item in self.items)


class Provider(Protocol):
    """One model behind one API."""

    async def complete(self, request: Request, emit: Emit) -> Reply:
        """Stream `Delta`s to `emit` and return the reply, or raise `ModelError`.

        The provider fills in the content, `finish`, `usage` and `first_token`.
        """

    async def limits(self) -> tuple[int, int | None] | None:
        """The window and the output limit, if the server tells."""

    async def aclose(self) -> None: ...
