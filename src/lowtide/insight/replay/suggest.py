"""A short search for cheaper settings: one at a time, keeping each that clearly helps."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import structs

from lowtide.context.settings import ContextSettings, Planner, SpillPolicy
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.replay import Estimate, Replay
from lowtide.insight.report import Figures

_ROWS = {"planner": ("context-planner", Planner), "spill": ("spill-policy", SpillPolicy)}
_CHOICES = (
    ("planner", "patience", (0.5, 1.0, 2.0, 4.0)),
    ("planner", "tail_tokens", (6_000, 24_000)),
    ("spill", "max_inline_tokens", (6_000, 8_000)),
)
_LEAST_GAIN = 0.02  # a smaller one is within the luck of where the folds fall
_REREADS_ALLOWED = 0.02  # more of them, for each step: a saving must not come from forgetting


class Suggestion(Figures):
    before: Estimate
    after: Estimate
    patch: list[dict[str, Any]]  # plugin rows; empty if nothing was better

    def text(self, say: Phrasebook) -> str:
        """A patch file, with the estimate as a comment."""
        if not self.patch:
            return f"# {say('suggest-none')}\n[]"
        figures = {"before": self.before.cost, "after": self.after.cost}
        found = say("suggest-found", was=self.before.rereads, rereads=self.after.rereads, **figures)
        lines = [f"# {found}"]
        for row in self.patch:
            lines += [
                f"- id: {row['id']}",
                "  disabled: false",
                "  config:" if row["config"] else "  config: {}",
            ]
            lines += [
                f"    {key}: {msgspec.json.encode(v).decode()}" for key, v in row["config"].items()
            ]
        return "\n".join(lines)


def suggest(replay: Replay) -> Suggestion:
    settings = replay.settings
    best = before = replay.run("patched", settings)
    most = (before.rereads or 0) + before.steps * _REREADS_ALLOWED
    for mechanism, key, values in _CHOICES:
        start = settings
        for value in values:
            section = getattr(start, mechanism) or _ROWS[mechanism][1]()
            tried = structs.replace(start, **{mechanism: structs.replace(section, **{key: value})})
            if tried == start:
                continue
            outcome = replay.run("suggested", tried)
            # Switching a mechanism on is the one change that may cost re-reads: it is our default.
            allowed = getattr(start, mechanism) is None or (outcome.rereads or 0) <= most
            cheaper = best.error or _bill(outcome) < _bill(best) * (1 - _LEAST_GAIN)
            if allowed and cheaper and not outcome.error:
                best, settings = outcome, tried
    return Suggestion(before, best, list(_rows(replay.settings, settings)))


def _bill(outcome: Estimate) -> float:
    """Without prices, a hit counts as a tenth of a fresh token."""
    if outcome.cost is not None:
        return outcome.cost
    return (outcome.input_tokens or 0) - 0.9 * (outcome.cache_read_tokens or 0)


def _rows(old: ContextSettings, new: ContextSettings) -> Iterator[dict[str, Any]]:
    """A row replaces the whole of an earlier `config`, so it repeats what the user had set."""
    for mechanism, (row, kind) in _ROWS.items():
        if (section := getattr(new, mechanism)) != getattr(old, mechanism):
            defaults = msgspec.to_builtins(kind())
            config = {k: v for k, v in msgspec.to_builtins(section).items() if v != defaults[k]}
            yield {"id": row, "disabled": False, "config": config}
