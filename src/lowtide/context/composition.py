"""What a context is made of, by the kind of content."""

from collections import Counter

from lowtide.context.view import View
from lowtide.core.events import Checkpoint, Item, Note, Reply, Result, User
from lowtide.core.tokens import estimate


def composition(view: View) -> dict[str, int]:
    """What fills the context, in the provider's tokens, largest first."""
    parts = Counter(system=view.envelope.system_tokens, tools=view.envelope.tool_tokens)
    for item in view.items:
        parts.update(kinds(item))
    scale = view.count / view.size if view.size else 1
    return {kind: round(size * scale) for kind, size in parts.most_common() if size}


def kinds(item: Item) -> dict[str, int]:
    """An item's estimated tokens, by the kind of content."""
    match item:
        case Reply():
            text = min(item.tokens, estimate(item.text))
            reasoning = min(item.tokens - text, estimate(item.reasoning or ""))
            rest = item.tokens - text - reasoning
            if not item.calls:
                text, rest = text + rest, 0
            return {"assistant": text, "reasoning": reasoning, "arguments": rest}
        case Result():
            return {f"results:{item.tool}": item.tokens}
        case User():
            return {"user": item.tokens}
        case Note():
            return {"notes": item.tokens}
        case Checkpoint():
            return {"checkpoints": item.tokens}
