"""The paths that an `@` in a prompt may go on to name."""

import asyncio
import heapq
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from lowtide.core.errors import LowtideError
from lowtide.plugins import Host
from lowtide.tools import ripgrep
from lowtide.tools.access import Access

_MENTION = re.compile(r"(?<![!-~])@([^\s@]*)\Z")  # Chinese text puts no space before it
_LONGEST = 500  # characters
_MOST = 50
_INDEX_BYTES = 64 << 20
_FRESH = 10  # seconds for which a list of the files is used as it is


def being_typed(before_cursor: str) -> str | None:
    """What follows the `@`, if the text ends in a mention."""
    mention = _MENTION.search(before_cursor[-_LONGEST:])
    return mention[1] if mention else None


def as_written(path: str) -> str:
    return f'"{path}"' if " " in path else path


class Mentions:
    """Files come from one listing of the workspace, which is renewed in the background."""

    def __init__(self) -> None:
        self._files: list[tuple[str, str]] = []  # each path in lower case, and as it is
        self._listed: float | None = None
        self._listing: asyncio.Task[None] | None = None

    async def paths(self, host: Host, typed: str) -> list[str]:
        """Entries of the folder typed so far, then files anywhere whose path holds the text."""
        stale = self._listed is None or time.monotonic() - self._listed > _FRESH
        if self._listing is None or (stale and self._listing.done()):
            self._listing = asyncio.create_task(self._list(host))
        if self._listed is None:
            await asyncio.shield(self._listing)
        found = dict.fromkeys([*_entries(host.workspace, typed), *self._anywhere(typed)])
        return [path for path in found if path.isprintable()][:_MOST]

    def _anywhere(self, typed: str) -> list[str]:
        wanted = typed.lower()
        matches = (
            (lower.find("/", at + len(wanted)) >= 0, len(lower), path)  # names before folders
            for lower, path in (self._files if typed else ())
            if (at := lower.rfind(wanted)) >= 0
        )
        return [path for *_, path in heapq.nsmallest(_MOST, matches)]

    async def _list(self, host: Host) -> None:
        root = str(host.workspace)
        with suppress(LowtideError, OSError):
            found = await ripgrep.search(
                host, Access(host), root, glob="", flags=["--files"], most=_INDEX_BYTES
            )
            skipped = len(root.rstrip("/")) + 1
            paths = (path[skipped:] for path in found.paths())
            self._files = [(path.lower(), path) for path in paths]
        self._listed = time.monotonic()


def _entries(workspace: Path, typed: str) -> list[str]:
    folder, slash, start = typed.rpartition("/")
    try:
        with os.scandir(workspace / Path(folder + slash).expanduser()) as entries:
            found = [
                f"{entry.name}/" if entry.is_dir() else entry.name
                for entry in entries
                if entry.name.lower().startswith(start.lower())
                and (start or not entry.name.startswith("."))
            ]
    except (OSError, RuntimeError, ValueError):
        return []
    return [folder + slash + name for name in heapq.nsmallest(_MOST, found)]
