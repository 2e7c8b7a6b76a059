"""What differs between two snapshots, and between two versions of a file."""

import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing

from msgspec import Struct

from lowtide.core import hunks
from lowtide.core.changes import FileChange, Version, files_among
from lowtide.core.encoding import decode, encoding_of
from lowtide.store.shadow import Shadow
from lowtide.tools.undo.snapshot import FileRecord, Manifest

MOST_COMPARED = 200  # files
_LARGEST_COMPARED = 2 << 20
_UNMISSED = re.compile(r"__pycache__|\.\w+_cache")  # such as .pytest_cache


class Differences(Struct):
    changes: dict[str, FileChange] = {}
    uncovered: list[str] = []  # changed, with no way back
    unwatched: list[str] = []  # folders in which a change would not have been noticed


def manifests(before: Manifest, after: Manifest) -> Differences:
    found = Differences()
    for name in before.entries.keys() | after.entries.keys():
        old, new = before.entries.get(name), after.entries.get(name)
        if old is new and old and old.blob:  # nearly all of them
            continue
        if (old and old.blob is None) or (new and new.blob is None):
            _left_out(name, old, new, found)
            continue
        was, now = old.version if old else None, new.version if new else None
        if was != now and not (before.left_out(name) or after.left_out(name)):
            found.changes[name] = FileChange.of(name, was, now)
    return found


def _left_out(
    name: str, old: FileRecord | None, new: FileRecord | None, found: Differences
) -> None:
    if _UNMISSED.fullmatch(name.rpartition("/")[2]):
        return
    is_folder = any(entry and stat.S_ISDIR(entry.mode) for entry in (old, new))
    if not (old and new) or old.stamp != new.stamp:
        found.uncovered.append(f"{name}/" if is_folder else name)
    elif is_folder or name == ".git":  # what is staged does not show in its stamp
        found.unwatched.append(f"{name}/")


def texts(
    changes: Sequence[FileChange], shadow: Shadow
) -> Iterator[tuple[FileChange, tuple[str, str] | None]]:
    """Each of the first files with its text before and after, unless it is binary or large."""
    files = files_among(changes)[:MOST_COMPARED]
    versions = (version for file in files for version in (file.before, file.after))
    with closing(shadow.read(v.blob for v in versions if v and v.blob)) as contents:

        def text_of(version: Version | None) -> str | None:
            data = next(contents) if version and version.blob else b""
            encoding = encoding_of(data) if len(data) <= _LARGEST_COMPARED else None
            return decode(data, encoding) if encoding else None

        for file in files:
            before, after = text_of(file.before), text_of(file.after)
            yield file, None if before is None or after is None else (before, after)


def count_lines(changes: Sequence[FileChange], shadow: Shadow) -> None:
    """Fill in the lines added and removed, unless the sum of them would be short of the truth."""
    if len(files_among(changes)) <= MOST_COMPARED:
        for file, both in texts(changes, shadow):
            if both:
                file.added, file.removed = hunks.lines_changed(*both)
