"""Paths and code names: what a model must copy exactly and cannot guess."""

import re
from collections.abc import Iterable

from lowtide.core.tokens import estimate

_CANDIDATE = re.compile(r"[A-Za-z_][\w./-]{3,}[A-Za-z0-9]", re.ASCII)
_LONGEST = 160
_FADE = 0.985  # a name's weight halves in 46 steps
_REMEMBERED = 1_500


def names_in(text: str) -> list[str]:
    """Each name once, in order. A plain word is no name: it has no joint and no inner capital."""
    return [
        word
        for word in dict.fromkeys(_CANDIDATE.findall(text))
        if len(word) <= _LONGEST
        and ("_" in word or "." in word or "/" in word or not _one_case(word[1:]))
    ]


class Weights:
    """How likely each name is to be needed: use adds to its weight, and each step fades it."""

    def __init__(self, earlier: dict[str, float]) -> None:
        self._weights = dict(earlier)
        self._unit = 1.0  # grows in place of every weight shrinking

    def step(self) -> None:
        self._unit /= _FADE
        if self._unit > 1e6:
            self._weights, self._unit = self.heaviest(), 1.0

    def used(self, names: Iterable[str]) -> None:
        """The model or the user wrote these."""
        self._add(names, 1.0)

    def seen(self, names: list[str]) -> None:
        """A tool showed these. One name among hundreds is less telling than one among five."""
        self._add(names, 0.5 / (1 + len(names) / 25) ** 0.5)

    def heaviest(self) -> dict[str, float]:
        ranked = sorted(self._weights.items(), key=lambda pair: -pair[1])[:_REMEMBERED]
        return {name: round(weight / self._unit, 3) for name, weight in ranked}

    def _add(self, names: Iterable[str], weight: float) -> None:
        weights, amount = self._weights, weight * self._unit
        for name in names:
            weights[name] = weights.get(name, 0.0) + amount


def listing(weights: dict[str, float], in_view: str, budget: int) -> str:
    """The heaviest names that `in_view` lacks, within `budget` tokens, sorted to show kinship."""
    visible = set(names_in(in_view))
    missing = [name for name in weights if name not in visible]
    cost = estimate(" ".join(missing)) / max(1, sum(map(len, missing)) + len(missing))
    chosen, left = [], budget / max(cost, 0.1)
    for name in missing:
        if (left := left - len(name) - 1) < 0:
            break
        chosen.append(name)
    whole = " ".join(chosen)
    return " ".join(sorted(name for name in chosen if whole.count(name) == 1))


def _one_case(word: str) -> bool:
    return word.islower() or word.isupper() or word.lower() == word
