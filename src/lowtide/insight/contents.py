"""What fills a context, followed from event to event without keeping any of its text."""

from collections import Counter

from msgspec import structs

from lowtide.context.composition import kinds
from lowtide.context.view import View
from lowtide.core.events import (
    Checkpoint,
    Item,
    Note,
    Reply,
    Result,
    Rewind,
    Rewrite,
    Undo,
    User,
)

Revision = Rewrite | Checkpoint | Undo | Rewind


class Contents:
    """Running sums, since `View.composition` walks the items, which at each step is O(n²)."""

    def __init__(self) -> None:
        self.view = View()  # its items are hollow: they have sizes and no content
        self._held: Counter[str] = Counter()  # estimated tokens, by kind
        self._replies: dict[int, dict[str, int]] = {}  # the same for each reply in the context

    def enter(self, item: User | Note | Reply | Result) -> None:
        sizes = kinds(item)
        if isinstance(item, Reply):
            self._replies[item.seq] = sizes
        for kind, size in sizes.items():
            self._held[kind] += size
        self.view.apply(_hollow(item))

    def revise(self, event: Revision) -> int:
        """Apply a change to history, and return the provider's tokens that it freed."""
        view, before = self.view, self.view.size
        if isinstance(event, Rewrite):
            event = structs.replace(event, edits=[structs.replace(e, text="") for e in event.edits])
        returning = (item for item in _put_back(event) if isinstance(item, Reply))
        self._replies |= {reply.seq: kinds(reply) for reply in returning}
        view.apply(event)
        self._replies = {i.seq: self._replies[i.seq] for i in view.items if isinstance(i, Reply)}
        self._held = Counter()
        for item in view.items:
            self._held.update(self._replies[item.seq] if isinstance(item, Reply) else kinds(item))
        return view.scaled(before - view.size)

    def parts(self, context: int) -> dict[str, int]:
        """`context` tokens by kind, with results by tool."""
        envelope, size = self.view.envelope, self.view.size
        held = {"system": envelope.system_tokens, "tools": envelope.tool_tokens, **self._held}
        return {kind: round(part * context / size) for kind, part in held.items() if part}

    def layers(self, context: int) -> dict[str, int]:
        """The same, with all results as one."""
        layers: dict[str, int] = {}
        for kind, size in self.parts(context).items():
            layer = "results" if kind.startswith("results") else kind
            layers[layer] = layers.get(layer, 0) + size
        return layers


def _put_back(event: Revision) -> list[Item]:
    if isinstance(event, Undo):
        return event.items
    if isinstance(event, Rewind) and event.restored:
        return event.restored.items or []
    return []


def _hollow(item: User | Note | Reply | Result) -> Item:
    match item:
        case User():
            return User("", item.tokens, seq=item.seq)
        case Note():
            return Note(".", item.tokens, seq=item.seq)  # an empty one would not be shown
        case Reply():
            return Reply(
                usage=item.usage, tokens=item.tokens, overtakes=item.overtakes, seq=item.seq
            )
        case Result():
            return Result("", item.tool, "", item.tokens, seq=item.seq)
