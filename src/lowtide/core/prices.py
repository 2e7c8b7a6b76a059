"""What a request used, and what that costs."""

from typing import Annotated

from msgspec import Meta, Struct

from lowtide.core.section import Section

# Bounds far above real use, so that a damaged figure is refused where it is read.
Count = Annotated[int, Meta(ge=0, lt=1 << 48)]
Amount = Annotated[float, Meta(gt=-1e15, lt=1e15)]
Price = Annotated[float, Meta(ge=0, lt=1e15)]


class Usage(Struct, omit_defaults=True, frozen=True):
    """One request's token counts. `input` is the whole prompt, cached or not; None is unknown."""

    input: Count
    output: Count
    cache_read: Count | None = None
    cache_write: Count | None = None
    reasoning: Count | None = None
    billed: Price | None = None  # USD, if the server says and we have no better prices


class PriceStep(Section):
    """A surcharge on every token of a request whose prompt is longer than `above`."""

    above: Annotated[int, Meta(gt=0)]
    input_factor: Price = 2.0
    output_factor: Price = 1.5


class Prices(Section, omit_defaults=True):
    """USD per million tokens. `cacheRead` and `cacheWrite` default to `input`."""

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write: Price | None = None
    long_context: PriceStep | None = None

    @property
    def hit(self) -> float:
        return self.input if self.cache_read is None else self.cache_read

    @property
    def miss(self) -> float:
        """The price of a token that is processed and then cached."""
        return self.input if self.cache_write is None else self.cache_write

    def factors(self, prompt: int) -> tuple[float, float]:
        """The multipliers on input and on output for a prompt of this size."""
        step = self.long_context
        return (step.input_factor, step.output_factor) if step and prompt > step.above else (1, 1)

    def cost(self, usage: Usage) -> float:
        read, written = usage.cache_read or 0, usage.cache_write or 0
        plain = usage.input - read - written
        on_input, on_output = self.factors(usage.input)
        prompt = read * self.hit + written * self.miss + plain * self.input
        return (prompt * on_input + usage.output * self.output * on_output) / 1e6


def cost_of(usage: Usage | None, prices: Prices | None) -> float | None:
    """What a request that was really sent cost, or None if nothing tells."""
    if usage is None:
        return None
    if usage.billed is not None:
        return usage.billed
    return prices.cost(usage) if prices else None
