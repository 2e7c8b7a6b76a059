"""Telling which of the user's sentences read like standing instructions."""

import re
from collections import Counter

from lowtide.core.tokens import estimate

_RULE = re.compile(
    r"(?i)\b(?:must|never|always|don['’]?t|do not|should ?n[o'’]t|avoid|make sure|remember|rules?"
    r"|forbidden|not allowed|under no|from now on|important|only use|use only)\b"
    r"|不[要得准準许許能可应應]|不允[许許]|禁止|[严嚴]禁|必[须須]|[务務]必|一定要|一律|永[远遠]|始[终終]"
    r"|只[能用]|勿|[记記]住|规则|規則|避免"
    r"|(?<![级級区區特识識类類分性个個差告鉴辨判])[别別](?![人的名处處])"  # "don't", not in a word
)
_SENTENCE = re.compile(r"(?:[^\n.。！？；]|\.(?!\s)){1,400}[.。！？；]?")
_DIGITS = re.compile(r"\d+")
_SEARCHED = 1_000_000  # characters; more is a log or data, not something that a person wrote


def has_rule(text: str) -> bool:
    return bool(_RULE.search(text))


def rules_in(text: str, shown: str, budget: int) -> list[str]:
    """Such sentences of `text` that `shown` lacks, in order and within `budget` tokens.

    Those that differ only in their numbers are a pasted log's, and get what the others leave.
    """
    sentences = dict.fromkeys(map(str.strip, _SENTENCE.findall(text, 0, _SEARCHED)))
    shapes = {s: _DIGITS.sub("", s) for s in sentences if has_rule(s) and s not in shown}
    alike, kept = Counter(shapes.values()), set()
    for sentence in sorted(shapes, key=lambda sentence: alike[shapes[sentence]]):
        if (size := estimate(sentence) + 1) <= budget:
            kept.add(sentence)
            budget -= size
    return [sentence for sentence in shapes if sentence in kept]
