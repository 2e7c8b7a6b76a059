"""Paths and code names: what a model must copy exactly and cannot guess."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable

from lowtide.core.tokens import estimate

_CANDIDATE = re.compile(r"[A-Za-z_][\w./-]{4,}", re.ASCII)
_SHORTEST, _LONGEST = 5, 160
_FROM_A_JOINT = re.compile(r"(?<![A-Za-z0-9])(?=([A-Za-z_][\w./-]{4,160}))", re.ASCII)
_FADE = 0.99  # a name's weight halves in 70 steps
_NEGLIGIBLE = 0.04


def names_in(text: str) -> list[str]:
    """Each name once, in order. A plain word is no name: it has no joint and no inner capital."""
    return [
        word
        for word in dict.fromkeys(found.rstrip("_./-") for found in _CANDIDATE.findall(text))
        if _SHORTEST <= len(word) <= _LONGEST
        and ".." not in word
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
            self._weights, self._unit = self.heaviest(len(self._weights)), 1.0

    def used(self, names: Iterable[str]) -> None:
        """The model or the user wrote these."""
        self._add(names, 1.0)

    def seen(self, names: list[str]) -> None:
        """A tool showed these. One name among hundreds is less telling than one among five."""
        self._add(names, 0.3 / (1 + len(names) / 100) ** 0.5)

    def heaviest(self, most: int) -> dict[str, float]:
        ranked = sorted(self._weights.items(), key=lambda pair: -pair[1])[:most]
        weights = ((name, round(weight / self._unit, 3)) for name, weight in ranked)
        return {name: weight for name, weight in weights if weight >= _NEGLIGIBLE}

    def _add(self, names: Iterable[str], weight: float) -> None:
        weights, amount = self._weights, weight * self._unit
        for name in names:
            weights[name] = weights.get(name, 0.0) + amount


def listing(weights: dict[str, float], in_view: str, budget: int) -> str:
    """The names that `in_view` lacks, best value for their length first, within `budget` tokens.

    They are sorted, so that related ones stand together.
    """
    copies, shown = _copies(weights), sorted(_FROM_A_JOINT.findall(in_view))
    missing = [name for name in weights if name not in copies and not _holds(shown, name)]
    missing.sort(key=lambda name: -weights[name] / (len(name) + 4))
    whole = " ".join(missing)
    room = budget * len(whole) // max(1, estimate(whole))
    chosen = whole[: room + 1].rpartition(" ")[0] if room < len(whole) else whole
    listed = sorted(_FROM_A_JOINT.findall(chosen))
    return " ".join(sorted(name for name in chosen.split() if not _holds(listed, name, 2)))


def _holds(ends: list[str], name: str, times: int = 1) -> bool:
    """Whether so many of the sorted `ends` start with `name`."""
    at = bisect_left(ends, name) + times - 1
    return at < len(ends) and ends[at].startswith(name)


def _copies(names: Collection[str]) -> set[str]:
    """Known paths again under one more folder: a diff's a/ and b/, or a one-off scratch folder."""
    paths = [name.partition("/") for name in names if name.count("/") > 1]
    under = Counter(folder for folder, _, _ in paths)
    return {
        f"{folder}/{rest}"
        for folder, _, rest in paths
        if rest in names and (folder in ("a", "b") or under[folder] == 1)
    }


def _one_case(word: str) -> bool:
    return word.islower() or word.isupper() or word.lower() == word
