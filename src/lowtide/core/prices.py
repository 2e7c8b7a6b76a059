"""What a request used, and what that costs."""

from typing import Annotated

from msgspec import Meta, Struct

from lowtide.core.section import Section

Price = Annotated[float, Meta(ge=0)]


class Usage(Struct, omit_defaults=True, frozen=True):
    """One request's token counts. `input` is the whole prompt, cached or not; None is unknown."""

    input: int
    output: int
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None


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
