"""The settings of each context mechanism, one class a row."""

from typing import Annotated

from msgspec import Meta, Struct, field, structs

from lowtide.core.section import Section

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(gt=0)]
Ratio = Annotated[float, Meta(gt=0, le=1)]


class TokenMeter(Section):
    """Counts the context: the provider's last usage, plus an estimate of what came since."""


class SpillPolicy(Section):
    """Stores a large tool result whole, and shows the model its head, its tail and the path."""

    max_inline_tokens: Annotated[
        Positive | None,
        Meta(description="The largest result shown whole. Default: 12,500, less on small windows."),
    ] = None


class Pruner(Section):
    """Under pressure, cuts the middle out of long results that the model has seen."""

    threshold_chars: Annotated[Positive, Meta(description="Longer results are cut.")] = 8192
    head_chars: Annotated[Count, Meta(description="Kept from the start.")] = 4096
    tail_chars: Annotated[Count, Meta(description="Kept from the end.")] = 1024

    def __post_init__(self) -> None:
        if self.head_chars + self.tail_chars >= self.threshold_chars:
            raise ValueError(
                f"headChars {self.head_chars} + tailChars {self.tail_chars} is not below "
                f"thresholdChars {self.threshold_chars}. Lower them, or raise thresholdChars"
            )


class Micro(Section):
    """Under pressure, replaces old results of read-only tools with a placeholder."""

    clearable_tools: Annotated[
        list[str], Meta(description="Read-only tools whose results may go. Empty means off.")
    ] = []
    retain_recent: Annotated[Count, Meta(description="The newest such results stay.")] = 3
    micro_threshold_ratio: Annotated[
        Ratio, Meta(description="Fires at this share of the window less `reservedTokens`.")
    ] = 0.85
    reserved_tokens: Annotated[Count, Meta(description="Taken off the window first.")] = 0
    auto: Annotated[bool, Meta(description="False leaves only `/clear-results`.")] = True


class CompactionPolicy(Section):
    """The compaction settings that may differ by model."""

    threshold_ratio: Annotated[
        Ratio | None, Meta(description="Compact at this share of the window. Default: 0.8.")
    ] = None
    headroom_tokens: Annotated[
        Count | None,
        Meta(description="Kept free beside the output. Default: `min(65536, (W - O) / 8)`."),
    ] = None
    retain_ratio: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(description="The share of `W - O` that stays word for word. Default: 0.16."),
    ] = None
    retain_tokens: Annotated[
        Count | None, Meta(description="The same in tokens. Excludes `retainRatio`.")
    ] = None
    max_tokens: Annotated[
        Positive | None,
        Meta(description="The summary's cap. Default: 8,000, less on small windows."),
    ] = None
    summarization_model: Annotated[
        str | None, Meta(description="The id of another model to write summaries.")
    ] = None
    compaction_retries: Annotated[
        Count | None, Meta(description="Further tries after a rejected summary. Default: 1.")
    ] = None
    max_overflow_retries: Annotated[
        Count | None, Meta(description="Tries to shrink a request that was refused. Default: 4.")
    ] = None

    def __post_init__(self) -> None:
        if self.retain_ratio is not None and self.retain_tokens is not None:
            raise ValueError("retainRatio and retainTokens exclude each other. Remove one of them")


class ModelPolicy(CompactionPolicy, kw_only=True):
    """Overrides for one model."""

    model: Annotated[str, Meta(description="Its id, or its name at the provider.")]
    provider: Annotated[str | None, Meta(description="Accepted from DSH; not matched.")] = None


class Compaction(CompactionPolicy):
    """Replaces the oldest span of history with a checkpoint."""

    auto: Annotated[bool, Meta(description="False leaves only `/compact`.")] = True
    summarizer: Annotated[
        str, Meta(description="`model`, `none` for the ledger alone, or a plugin's.")
    ] = "model"
    summary_prompt: Annotated[
        str | None, Meta(description="Replaces the outline that the summary follows.")
    ] = None
    model_policies: Annotated[
        list[ModelPolicy] | dict[str, CompactionPolicy], Meta(description="Overrides by model.")
    ] = []

    def for_model(self, *names: str) -> "Compaction":
        policies = self.model_policies
        by_name = policies if isinstance(policies, dict) else {p.model: p for p in policies}
        policy = next((by_name[name] for name in names if name in by_name), None)
        if policy is None:
            return self
        fields = CompactionPolicy.__struct_fields__
        stated = {name: value for name in fields if (value := getattr(policy, name)) is not None}
        if stated.keys() & {"retain_ratio", "retain_tokens"}:
            stated = {"retain_ratio": None, "retain_tokens": None, **stated}
        return structs.replace(self, **stated)


class CompactCommand(Section):
    """The `/compact` command."""


class Planner(Section):
    """Folds history early, when carrying it has cost as much as folding it would."""

    patience: Annotated[
        float, Meta(gt=0, description="1 gives the lowest bill. Higher keeps more in view.")
    ] = 3.0
    max_context_tokens: Annotated[
        Annotated[int, Meta(ge=8000)] | None,
        Meta(description="Fold at this size, whatever it costs."),
    ] = None
    min_context_tokens: Annotated[
        Count, Meta(description="Never fold a smaller context to save money.")
    ] = 48_000
    tail_tokens: Annotated[
        Count, Meta(description="Recent history that a planned fold keeps word for word.")
    ] = 4_000
    keep_warm_seconds: Annotated[
        Count, Meta(description="The longest pause through which the cache is renewed. 0 is never.")
    ] = 3_600


class ContextSettings(Struct, frozen=True):
    """Every mechanism's settings. None switches one off."""

    spill: SpillPolicy | None = field(default_factory=SpillPolicy)
    pruner: Pruner | None = field(default_factory=Pruner)
    micro: Micro | None = None
    compaction: Compaction | None = field(default_factory=Compaction)
    planner: Planner | None = field(default_factory=Planner)
