"""Reversing changes to files, without destroying what has changed since."""

import os
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, msgpack

from lowtide.core.changes import FileChange, shown
from lowtide.store.files import replacing
from lowtide.tools.undo.disk import Disk, NotCovered


class Plan(Struct):
    """Each step leads from the disk as it is, which is stored, to what was there before."""

    safe: list[FileChange] = []
    contested: list[FileChange] = []  # these would overwrite someone else's work
    done: list[FileChange] = []  # by an attempt that was cut short
    impossible: dict[str, str] = {}  # path -> why


class Restoration(Struct):
    files: list[FileChange] = []
    kept: list[str] = []  # contested, and left alone
    failed: dict[str, str] = {}  # path -> why


def plan(changes: Sequence[FileChange], disk: Disk, journal: Path) -> Plan:
    planned, begun, aliases = Plan(), _begun(journal), _aliases(changes, disk)
    for change in changes:
        try:
            now = None if change.name in aliases else disk.keep(change.name)
        except NotCovered:
            planned.impossible[change.path] = "it is now too large, or cannot be read"
            continue
        if now != change.before:
            step = FileChange.of(change.name, now, change.before)
            # Removing a folder destroys nothing, since only an empty one goes.
            untouched = (now == change.after and not change.disputed) or step.is_folder
            (planned.safe if untouched else planned.contested).append(step)
        elif (earlier := begun.get(change.name)) and earlier.after == now:
            planned.done.append(earlier)
    disk.check(step.after for step in planned.safe + planned.contested)
    return planned


def carry_out(planned: Plan, disk: Disk, journal: Path, *, overwrite: bool) -> Restoration:
    """The steps are noted first, since nothing else says what each of them writes over."""
    steps = planned.safe + planned.contested if overwrite else planned.safe
    with replacing(journal) as file:
        file.write(msgpack.encode(planned.done + steps))
    failed = disk.put({step.name: step.after for step in steps})
    journal.unlink()
    folders = {step.name for step in steps if step.is_folder}  # these stay while they hold a file
    reasons = {shown(name): why for name, why in failed.items() if name not in folders}
    return Restoration(
        files=[step for step in planned.done + steps if step.name not in failed],
        kept=[] if overwrite else [step.path for step in planned.contested],
        failed=planned.impossible | reasons,
    )


def _begun(journal: Path) -> dict[str, FileChange]:
    with suppress(OSError, ValueError):
        steps = msgpack.decode(journal.read_bytes(), type=list[FileChange])
        return {step.name: step for step in steps}
    return {}


def _aliases(changes: Sequence[FileChange], disk: Disk) -> set[str]:
    """Old names that only seem to be there still, on a file system that ignores case."""

    def plain(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    made = {plain(change.name): change.name for change in changes if not change.before}
    found = set()
    for change in changes:
        if not change.after and (new_name := made.get(plain(change.name))):
            old, new = disk.stat(change.name), disk.stat(new_name)
            if old and new and os.path.samestat(old, new):
                found.add(change.name)
    return found
