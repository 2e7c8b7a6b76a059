"""Keeping call ids unique in the context. A repeated one pairs a result with the wrong call."""

from collections.abc import Sequence

from msgspec import structs

from lowtide.context.view import View
from lowtide.core.events import Item, Reply, Result


def name_calls(reply: Reply, view: View) -> None:
    """Give a new id to each call of the next reply whose own is empty or taken."""
    if reply.calls:
        taken = {"", *_ids(view.items)}
        for index, call in enumerate(reply.calls):
            if call.id in taken:
                call.id = f"call_{view.seq + 1}_{index}"
            taken.add(call.id)


def with_unused_ids(returning: Sequence[Item], present: Sequence[Item]) -> list[Item]:
    """The items that return to the context, with new ids for those used again meanwhile."""
    taken, items = _ids(present), list[Item]()
    renamed: dict[str, str] = {}
    for item in returning:
        if isinstance(item, Reply):
            clashes = ((n, call.id) for n, call in enumerate(item.calls) if call.id in taken)
            if renamed := {old: f"call_{item.seq}_{n}" for n, old in clashes}:
                calls = [structs.replace(c, id=renamed.get(c.id, c.id)) for c in item.calls]
                item = structs.replace(item, calls=calls)
        elif isinstance(item, Result) and item.call in renamed:
            item = structs.replace(item, call=renamed[item.call])
        items.append(item)
    return items


def _ids(items: Sequence[Item]) -> set[str]:
    return {item.call for item in items if isinstance(item, Result)}
