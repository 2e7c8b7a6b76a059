"""History as plain text, for a summary request that cannot repeat the live one."""

from collections.abc import Sequence

from lowtide.core import tokens
from lowtide.core.events import Checkpoint, Item, Reply, Result, User


def entries(span: Sequence[Item]) -> list[str]:
    """One for each message. The user's are whole, and the rest keep their ends."""
    found = []
    for item in span:
        if isinstance(item, Checkpoint):
            found += [f"[user, before that summary]\n{quote.body}" for quote in item.ledger.quotes]
        elif isinstance(item, User):
            found.append(f"[user]\n{item.text}")
        elif isinstance(item, Reply):
            calls = (f"[call {call.name}] {_ends(call.arguments, 600)}" for call in item.calls)
            found.append("\n".join([f"[agent]\n{_ends(item.text, 2_000)}", *calls]))
        elif isinstance(item, Result):
            found.append(f"[result of {item.tool}]\n{_ends(item.text, 1_000)}")
    return found


def first_within(pending: list[str], budget: int) -> list[str]:
    """The first entries that fit together. One that is too large alone is cut."""
    taken = [_ends(pending[0], budget)]
    budget -= tokens.estimate(taken[0])
    for entry in pending[1:]:
        budget -= tokens.estimate(entry) + 2
        if budget < 0:
            break
        taken.append(entry)
    return taken


def _ends(text: str, limit: int) -> str:
    if tokens.estimate(text) <= limit:
        return text
    return f"{tokens.head(text, limit * 2 // 3)}\n[...]\n{tokens.tail(text, limit // 4)}"
