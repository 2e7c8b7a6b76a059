"""History as a list of what was done: each call with its effect and its result."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from lowtide.context.view import View
from lowtide.core.effects import Effect
from lowtide.core.events import Call, Item, Reply, Result


class Deed(Struct, frozen=True):
    step: int  # the number of the reply that made the call
    call: Call
    effect: Effect
    result: Result

    @property
    def shown(self) -> str:
        """What it returned, or nothing if that has been cut since."""
        return "" if self.result.cut else self.result.original or self.result.text


def deeds(view: View, items: Sequence[Item]) -> Iterator[Deed]:
    step, asked = 0, dict[str, Call]()
    for item in items:
        if isinstance(item, Reply):
            step, asked = item.seq, {call.id: call for call in item.calls}
        elif isinstance(item, Result) and (call := asked.get(item.call)):
            yield Deed(step, call, view.effect(call), item)
