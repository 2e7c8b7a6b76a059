"""How files differ between two moments: enough to show it, and to put them back."""

import os
import stat
from collections.abc import Iterable, Sequence

from msgspec import Struct

from lowtide.core.phrase import Phrase

_NAMED = 5


class Version(Struct, frozen=True, array_like=True):
    """A file, link or folder as it once was. `blob` names its bytes in the shadow store."""

    mode: int  # st_mode, so the kind and the permissions
    blob: str = ""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class FileChange(Struct, omit_defaults=True):
    """`path` is from the workspace, if it is inside. A version is None where nothing was there."""

    path: str
    before: Version | None = None
    after: Version | None = None
    added: int | None = None  # lines, if they were counted
    removed: int | None = None
    disputed: bool = False  # it changed while no tool ran, so the user may have a hand in it
    raw_path: bytes | None = None  # set if the name is not UTF-8

    @classmethod
    def of(cls, name: str, before: Version | None, after: Version | None) -> "FileChange":
        raw_path = None if shown(name) == name else os.fsencode(name)
        return cls(shown(name), before, after, raw_path=raw_path)

    @property
    def name(self) -> str:
        """The path as the system knows it."""
        return os.fsdecode(self.raw_path) if self.raw_path else self.path

    @property
    def is_folder(self) -> bool:
        return all(version.is_folder for version in (self.before, self.after) if version)


def shown(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def files_among(changes: Iterable[FileChange]) -> list[FileChange]:
    """A folder comes and goes with its files, so people are not told of it."""
    return [change for change in changes if not change.is_folder]


def named(paths: Sequence[str], most: int = _NAMED) -> str:
    rest = f" and {len(paths) - most:,} more" if len(paths) > most else ""
    return ", ".join(paths[:most]) + rest


def summary(changes: Iterable[FileChange]) -> Phrase:
    """Such as `2 files (+12 −3): a.py, b.py`."""
    files = files_among(changes)
    added, removed = sum(f.added or 0 for f in files), sum(f.removed or 0 for f in files)
    lines = f" (+{added:,} −{removed:,})" if added or removed else ""
    count = Phrase("1 file") if len(files) == 1 else Phrase("{count:,} files", count=len(files))
    return Phrase(
        "{count}{lines}: {paths}", count=count, lines=lines, paths=named([f.path for f in files])
    )
