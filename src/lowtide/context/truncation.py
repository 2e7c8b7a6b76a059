"""Telling a server that silently drops input, as Ollama does, from one that only counts oddly.

A count that grows less than our estimate proves nothing: a line of dots or a screenshot can cost a
tenth of it. So the evidence here rests on words alone, which no tokenizer makes free.
"""

import re
from collections.abc import Sequence

from msgspec import Struct

from lowtide.context.view import View
from lowtide.core.events import Item, Note, Reply, Result, User

_WORD = r"[A-Za-z]+|[\u3040-\u9fff]{2}"  # slow to compile, and seldom needed
_LEAST_A_WORD = 0.6  # tokens; some vocabularies join common pairs
_DENSEST = 4  # no tokenizer counts more than this many times our estimate
_CACHE_BLOCK = 1_100  # a cache hit is rounded down by less than this


class Shortfall(Struct, frozen=True):
    """The counts do not cover what was sent. `window` is set if dropped input is the cause."""

    window: int | None


class _Reading(Struct, frozen=True):
    at: int  # the reply's place among the items
    prompt: int
    new: int  # the estimate for what that request added to the one before


def shortfall(view: View) -> Shortfall | None:
    """Whether the count has stayed under its peak while words went in that must have passed it."""
    readings = _readings(view)
    if not readings:
        return None
    peak = max(readings, key=lambda reading: reading.prompt)
    later = [reading for reading in readings if reading.at > peak.at]
    if len(later) < 2:
        return None
    added = view.items[peak.at : later[-1].at]
    forgiven = _forgettable(view.items[: peak.at], added) + max(500, peak.prompt // 16)
    if not take_at_least(added, forgiven):
        return None
    made_up = all(reading.prompt == peak.prompt for reading in readings)
    # A server that drops input keeps its window nearly full, and always reads the system prompt.
    full = all(reading.prompt > peak.prompt / 2 for reading in later[-2:])
    whole = all(reading.prompt > view.envelope.tokens / 2 for reading in readings)
    # A gateway that counts only uncached tokens never reports much more than what is new.
    counts_old = any(r.prompt > r.new * _DENSEST + _CACHE_BLOCK for r in later)
    dropping = full and whole and counts_old and not made_up
    return Shortfall(peak.prompt if dropping else None)


def _readings(view: View) -> list[_Reading]:
    """The counts since history was last rewritten."""
    readings, new = [], 0
    for at, item in enumerate(view.items):
        if isinstance(item, Reply):
            if item.seq > view.rewritten and item.usage and item.usage.input:
                readings.append(_Reading(at, item.usage.input, new))
            new = 0
        new += item.tokens
    return readings


def _forgettable(before: Sequence[Item], added: Sequence[Item]) -> int:
    """Honest servers stop counting reasoning: some after a step, and some when a turn begins."""
    new_turn, reasoning = any(isinstance(item, User | Note) for item in added), 0
    for item in reversed(before):
        if isinstance(item, Reply):
            if item.reasoning or item.extra:
                reasoning += (item.usage and item.usage.output) or item.tokens * _DENSEST
            if not new_turn:
                break
        elif isinstance(item, User):
            break
    return reasoning


def take_at_least(items: Sequence[Item], least: int) -> bool:
    """Whether these items take so many tokens in any tokenizer."""
    words = 0
    for item in items:
        if isinstance(item, User | Note | Result | Reply):
            words += len(re.findall(_WORD, item.text))
        if isinstance(item, Reply):
            words += sum(len(re.findall(_WORD, call.arguments)) for call in item.calls)
        if words * _LEAST_A_WORD >= least:
            return True
    return False
