"""One count of the context: the provider's last usage, plus an estimate of what came since."""

from msgspec import Struct

# The estimate starts out trusted as much as this many measured tokens, so that a gateway's fixed
# overhead on a tiny first request is not mistaken for dense text.
_PRIOR = 2_000
_SCALES = (0.5, 4.0)
_LEAST_CREDIBLE = 0.35  # no tokenizer is this far below the estimate
_TELLING_GROWTH = 200


class Meter(Struct):
    """`size` is always the estimate of the whole context; counts are in the provider's tokens."""

    scale: float = 1.0  # provider's tokens for each estimated one
    anchor: tuple[int, int] = (0, 0)  # a count, and the size that it was taken at
    largest: int = 0  # the largest prompt that this route has taken
    reported: int = 0  # the prompt that growth is measured from
    grown: int = 0  # what the provider must have counted since then, if it read everything
    stalls: int = 0  # times in a row that the context grew and the reported prompt did not
    stale: int = 0  # the prompt reported before the last rewrite, until a credible one follows

    def count(self, size: int) -> int:
        counted, at = self.anchor
        return round(counted + (size - at) * self.wary_scale)

    @property
    def wary_scale(self) -> float:
        """For text that the provider has not counted: it may be denser than all before it."""
        return max(1.0, self.scale)

    def observe(self, prompt: int, size: int, window: int | None = None) -> None:
        """Take the provider's word that a context of this `size` is `prompt` tokens.

        Not if the figure is a constant or a running total, which no rewrite brings down: trusting
        that would fold at every step.
        """
        if prompt > max(size * _SCALES[1], self.stale or window or prompt):
            self.scale, self.anchor = 1.0, (0, 0)
            return
        if prompt != self.stale:
            self.stale = 0
        elif prompt > size:
            self.scale, self.anchor = 1.0, (0, 0)
        if not self.reported or self.grown >= _TELLING_GROWTH:
            stalled = self.reported > 0 and prompt - self.reported < self.grown / 4
            self.stalls = self.stalls + 1 if stalled else 0
            self.reported, self.grown = prompt, 0
        self.largest = max(self.largest, prompt)
        if not (self.stalls or self.stale) and prompt > size * _LEAST_CREDIBLE:
            self.correct(prompt, size)

    def correct(self, prompt: int, size: int) -> None:
        low, high = _SCALES
        self.scale = min(high, max(low, (prompt + _PRIOR) / (size + _PRIOR)))
        self.anchor = (prompt, size)

    def void(self, familiar: int) -> None:
        """History was rewritten, so no usage describes it. This much of it has been sent before."""
        self.anchor = (round(familiar * self.scale), familiar)
        self.stale = self.reported or self.stale
        self.reported = self.grown = self.stalls = 0

    def shortened(self, size: int) -> None:
        """The end of history was taken back. A usage of what is left still holds."""
        if size < self.anchor[1]:
            self.anchor = (round(size * self.scale), size)
        self.reported = self.grown = self.stalls = 0
