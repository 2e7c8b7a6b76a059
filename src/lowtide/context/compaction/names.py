"""Paths and code names: what a model must copy exactly and cannot guess."""

import re

_CANDIDATE = re.compile(r"[A-Za-z_][\w./-]{4,}", re.ASCII)
_SHORTEST, _LONGEST = 5, 160


def names_in(text: str) -> list[str]:
    """Each name once, in order. A plain word is no name: it has no joint and no inner capital."""
    return [
        word
        for word in dict.fromkeys(found.rstrip("_./-") for found in _CANDIDATE.findall(text))
        if _SHORTEST <= len(word) <= _LONGEST
        and ".." not in word
        and ("_" in word or "." in word or "/" in word or not _one_case(word[1:]))
    ]


def _one_case(word: str) -> bool:
    return word.islower() or word.isupper() or word.lower() == word
