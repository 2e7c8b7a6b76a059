"""The thresholds that follow from a window and the settings."""

from msgspec import Struct

from lowtide.context.settings import Compaction, ContextSettings
from lowtide.core.errors import UsageError


class Budget(Struct, frozen=True, rename="camel"):
    """Sizes in the provider's tokens."""

    window: int
    max_output: int
    limit: int  # the largest prompt that leaves room for a full reply
    trigger: int
    retain: int
    inline: int  # the largest result shown whole
    summary: int  # the largest summary accepted
    micro_trigger: int | None
    fold_at: int  # the trigger, or the planner's lower ceiling

    @property
    def batch(self) -> int:
        """What all the results of one step may take together."""
        return max(self.inline, min(2 * self.inline, self.trigger // 4))

    def output_for(self, prompt: int) -> int:
        """The `max_tokens` to ask for: providers refuse a sum that exceeds the window."""
        return max(min(256, self.max_output), min(self.max_output, self.beside(prompt)))

    def beside(self, prompt: int) -> int:
        """What the window holds beside a prompt whose count may be a little low."""
        return self.window - prompt - prompt // 32


def budget_for(
    window: int, max_output: int, settings: ContextSettings, learnt: int | None = None
) -> Budget:
    """Apply the settings to a model, or to the smaller window `learnt` from its refusals."""
    compaction = settings.compaction or Compaction()
    if max_output >= window:
        raise UsageError(
            f"maxOutputTokens {max_output:,} leaves no room for input in contextWindow "
            f"{window:,}. Lower maxOutputTokens, to {window // 4:,} for example.",
            code="output-fills-window",
            window=window,
        )
    shrunk = learnt is not None and learnt < window
    if learnt is not None and shrunk:
        window, max_output = learnt, min(max_output, learnt // 4)
    # An output limit near the window says what the model can write, not what to keep free.
    reserve = max_output if window - max_output >= window / 4 else window // 2
    usable = window - reserve
    ratio = compaction.threshold_ratio or 0.8
    headroom = compaction.headroom_tokens
    if headroom is None or (shrunk and headroom > usable / 8):
        headroom_used = min(65_536, usable / 8)
    else:
        headroom_used = headroom
    trigger = int(min(window * ratio, usable - headroom_used))
    retain = compaction.retain_tokens
    if retain is None:
        retain = int(
            usable * (0.16 if compaction.retain_ratio is None else compaction.retain_ratio)
        )
    if shrunk:
        retain = min(retain, trigger // 4)
    if retain >= trigger:
        key = "retainRatio" if compaction.retain_tokens is None else "retainTokens"
        raise UsageError(
            f"retain {retain:,} must be below the trigger, which is min({window:,} × {ratio:g}, "
            f"{window:,} − {reserve:,} − {int(headroom_used):,}) = {trigger:,}. "
            f"Lower {key} or headroomTokens, or raise thresholdRatio.",
            code="retain-over-trigger",
            key=key,
            retain=retain,
            trigger=trigger,
        )
    if settings.spill is None:
        inline = usable // 2
    else:
        inline = settings.spill.max_inline_tokens or max(200, min(12_500, usable // 7))
    micro = settings.micro
    micro_trigger = None
    if micro and micro.clearable_tools:
        micro_trigger = int((window - micro.reserved_tokens) * micro.micro_threshold_ratio)
        if micro_trigger <= 0 and not shrunk:
            raise UsageError(
                f"reservedTokens {micro.reserved_tokens:,} leaves nothing of the window of "
                f"{window:,}. Lower reservedTokens.",
                code="reserved-fills-window",
                window=window,
            )
    ceiling = settings.planner.max_context_tokens if settings.planner else None
    return Budget(
        window=window,
        max_output=max_output,
        limit=usable,
        trigger=trigger,
        retain=retain,
        inline=inline,
        summary=min(compaction.max_tokens or 8_000, max(400, min(usable, ceiling or usable) // 8)),
        micro_trigger=micro_trigger,
        fold_at=min(trigger, ceiling or trigger),
    )
