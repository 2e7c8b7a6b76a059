"""Reversing changes to files, without destroying what has changed since."""

from collections.abc import Sequence

from msgspec import Struct

from lowtide.core.changes import FileChange, shown
from lowtide.tools.undo.disk import Disk, NotCovered


class Plan(Struct):
    """Each step leads from the disk as it is, which is stored, to what was there before."""

    safe: list[FileChange] = []
    contested: list[FileChange] = []  # these would overwrite someone else's work
    impossible: dict[str, str] = {}  # path -> why


class Restored(Struct):
    files: list[FileChange] = []
    kept: list[str] = []  # contested, and left alone
    failed: dict[str, str] = {}  # path -> why


def plan(changes: Sequence[FileChange], disk: Disk) -> Plan:
    planned = Plan()
    for change in changes:
        try:
            now = disk.keep(change.name)
        except NotCovered:
            planned.impossible[change.path] = "it is now too large, or cannot be read"
            continue
        if now != change.before:
            step = FileChange.of(change.name, now, change.before)
            # Removing a folder destroys nothing, since only an empty one goes.
            untouched = (now == change.after and not change.disputed) or step.is_folder
            (planned.safe if untouched else planned.contested).append(step)
    disk.check(step.after for step in planned.safe + planned.contested)
    return planned


def carry_out(planned: Plan, disk: Disk, *, overwrite: bool) -> Restored:
    steps = planned.safe + planned.contested if overwrite else planned.safe
    failed = disk.put({step.name: step.after for step in steps})
    folders = {step.name for step in steps if step.is_folder}  # these stay while they hold a file
    reasons = {shown(name): why for name, why in failed.items() if name not in folders}
    return Restored(
        files=[step for step in steps if step.name not in failed],
        kept=[] if overwrite else [step.path for step in planned.contested],
        failed=planned.impossible | reasons,
    )
