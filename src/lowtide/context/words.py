"""The user's own words, carried through every checkpoint by the harness and not by a model."""

import re

from lowtide.context import markers
from lowtide.context.intake import level
from lowtide.core import tokens
from lowtide.core.events import User, Words

_USUAL = 1_000  # tokens; a longer message is mostly a paste
_FIRST = 4_000  # the opening message tends to be the brief
_LEAST = 160
_RULE = re.compile(
    r"(?i)\b(?:must|never|always|don['’]?t|do not|should ?n[o'’]t|avoid|make sure|remember|rules?"
    r"|forbidden|not allowed|under no|from now on|important|only use|use only)\b"
    r"|不要|不得|不准|不许|不能|不可|禁止|严禁|必须|务必|一定要|一律|永远|始终|别|只能|只用|勿|记住|规则"
)
_SENTENCE = re.compile(r"(?:[^\n.。！？]|\.(?!\s)){1,400}[.。！？]?")


def quoted(user: User) -> Words:
    text = f"<user-said id={user.seq}>\n{user.text}\n</user-said>\n"
    return Words(user.seq, text, tokens.message_tokens(text), bool(_RULE.search(user.text)))


def pinned(pin: str) -> str:
    return f"<user-pinned>\n{pin}\n</user-pinned>"


def fitted(past: list[Words], budget: int) -> list[Words]:
    """The messages within `budget`, in order. Long ones are cut before any is left out."""
    if not past:
        return []
    first = shortened(past[0], min(_FIRST, budget // 3))
    budget -= first.tokens
    rest = [shortened(said, _USUAL) for said in past[1:]]
    # Halving, not the exact level, so that the cut texts stay the same for many checkpoints.
    cap, exact = _USUAL, level([said.tokens for said in rest], budget)
    while cap > max(exact, _LEAST):
        cap = max(_LEAST, cap // 2)
    rest = [shortened(said, cap) for said in rest]
    newest = rest[::-1]
    rules = [said for said in rest if said.rule]
    kept: dict[int, Words] = {}
    used = 0
    for candidates, share in ((newest, 0.4), (rules, 1.0), (newest, 1.0)):
        for said in candidates:
            if said.seq not in kept and used + said.tokens <= budget * share:
                kept[said.seq] = said
                used += said.tokens
    return [first, *(said for said in rest if said.seq in kept)]


def shortened(said: Words, limit: int) -> Words:
    """The message's two ends, and from between them the sentences that read like rules."""
    limit = max(limit, _LEAST)
    if said.tokens <= limit:
        return said
    room = limit - 35
    head, tail = tokens.head(said.text, room // 3), tokens.tail(said.text, room // 6)
    middle = said.text[len(head) : len(said.text) - len(tail)]
    rules, left = [], room // 2
    for sentence in dict.fromkeys(_SENTENCE.findall(said.text) if _RULE.search(said.text) else ()):
        whole_in_an_end = sentence in head or sentence in tail
        if not whole_in_an_end and _RULE.search(sentence):
            size = tokens.estimate(sentence) + 1
            if size <= left:
                rules.append(sentence.strip())
                left -= size
    head += tokens.head(middle, left)
    what = "middle left out" + (", but for the lines below" if rules else "")
    text = "\n".join([head, markers.pointer(what, said.seq), *rules, "…" + tail])
    return Words(said.seq, text, min(limit, tokens.message_tokens(text)), said.rule)
