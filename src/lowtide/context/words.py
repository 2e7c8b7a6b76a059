"""The user's own words, carried through every checkpoint by the harness and not by a model."""

from lowtide.context import markers
from lowtide.context.intake import level
from lowtide.context.rules import has_rule, rules_in
from lowtide.core import tokens
from lowtide.core.events import User, Words

_USUAL = 1_000  # tokens; a longer message is mostly a paste
_FIRST = 4_000  # the opening message tends to be the brief
_LEAST = 160
_BRIEF = 60  # a message this short may be a rule in any words, and costs little to keep


def quoted(user: User) -> Words:
    text = f"<user-said id={user.seq}>\n{user.text}\n</user-said>\n"
    return Words(user.seq, text, tokens.message_tokens(text), has_rule(user.text))


def pinned(pin: str) -> str:
    return f"<user-pinned>\n{pin}\n</user-pinned>"


def fitted(past: list[Words], budget: int) -> list[Words]:
    """The messages within `budget`, in order. Long ones are cut before any is left out."""
    if not past:
        return []
    rest = [shortened(said, _USUAL) for said in past[1:]]
    unclaimed = budget - sum(said.tokens for said in rest)
    first = shortened(past[0], min(_FIRST, max(budget // 3, unclaimed)))
    budget -= first.tokens
    # Halving, not the exact level, so that the cut texts stay the same for many checkpoints.
    cap, exact = _USUAL, level([said.tokens for said in rest], budget)
    while cap > max(exact, _LEAST):
        cap = max(_LEAST, cap // 2)
    rest = [shortened(said, cap) for said in rest]
    newest = rest[::-1]
    # A message that is sent again and again stands here once, as its newest copy.
    unlike = {said.text.partition("\n")[2]: said for said in rest}.values()
    rules = [said for said in unlike if said.rule]
    brief = [said for said in unlike if said.tokens <= _BRIEF]
    kept: dict[int, Words] = {}
    used = 0
    for candidates, share in ((newest, 0.4), (rules, 1.0), (brief, 0.8), (newest, 1.0)):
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
    rules = rules_in(said.text, f"{head}\n{tail}", room // 2)
    head += tokens.head(middle, room // 2 - sum(tokens.estimate(rule) + 1 for rule in rules))
    what = "middle left out" + (", but for the lines below" if rules else "")
    text = "\n".join([head, markers.pointer(what, said.seq), *rules, "…" + tail])
    return Words(said.seq, text, min(limit, tokens.message_tokens(text)), said.rule)
