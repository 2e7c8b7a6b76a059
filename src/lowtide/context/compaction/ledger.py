"""The facts that the harness records itself, so that no summary can lose or bend them."""

from collections.abc import Sequence

from lowtide.context.compaction.deeds import Deed
from lowtide.core import tokens
from lowtide.core.events import FileUse, Item, Ledger, Reply, Result, User
from lowtide.core.text import one_line

_FILES, _FAILURES, _SPILLS = 200, 4, 100
_LAST_MESSAGE = 600  # tokens


def files(earlier: Ledger, done: Sequence[Deed], changed: list[str] | None) -> dict[str, FileUse]:
    """Each file that was used, the latest last. `changed` is the disk's word, if it has one."""
    found = dict(earlier.files)
    for deed in done:
        if not deed.result.error:
            for path in deed.effect.read:
                found[path] = found.pop(path, FileUse())
            for path in deed.effect.changed:
                found.pop(path, None)
                found[path] = FileUse(changed=True)
    if changed is not None:
        by_commands = dict.fromkeys(changed[: _FILES // 2], FileUse())
        differing = set(changed)
        # The disk speaks for the workspace alone, and a path outside it is absolute.
        found = {
            path: use if path.startswith("/") else FileUse(changed=path in differing)
            for path, use in (by_commands | found).items()
        }
    return dict([*found.items()][-_FILES:])


def failures(earlier: Ledger, done: Sequence[Deed], through: int) -> dict[str, str]:
    """The commands whose last run failed and was folded, with how each ended."""
    found = dict(earlier.failures)
    for deed in done:
        if command := one_line(deed.effect.command, 160):
            found.pop(command, None)
            if deed.result.error and deed.result.seq <= through:
                found[command] = f"{one_line(deed.result.text[-200:], 200)} (id={deed.result.seq})"
    return dict([*found.items()][-_FAILURES:])


def spills(earlier: Ledger, span: Sequence[Item]) -> list[str]:
    stored = (item for item in span if isinstance(item, User | Result))
    new = (f"id={item.seq} {item.spill.path}" for item in stored if item.spill and item.spill.path)
    return [*earlier.spills, *new][-_SPILLS:]


def last_said(earlier: Ledger, span: Sequence[Item]) -> str:
    """The message with which the span ends, if it ends a turn. What follows may answer it."""
    for item in reversed(span):
        if isinstance(item, Reply):
            return "" if item.calls else tokens.tail(item.text.strip(), _LAST_MESSAGE)
    return earlier.last_said
