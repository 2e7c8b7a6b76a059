"""The access map as a sandbox needs it: what exists, with git's folders and the caches added."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from lowtide.tools.access import Access, Level
from lowtide.tools.sandbox.git import Repository


def for_command(
    access: Access,
    *,
    repository: Repository | None,
    cache: Path,
    read_only: Iterable[Path],
    links: Iterable[Path] = (),
) -> list[tuple[str, Level]]:
    """Outermost first. This widens `access`, which is not for the file tools afterwards."""
    zones, guarded = access.zones, list(read_only)
    zones[str(cache)] = "write"
    if repository:
        zones[str(repository.common)] = "write"
        guarded += repository.guarded()
    if (pointer := Path(access.workspace, ".git")).is_file():
        guarded.append(pointer)
    for path in map(os.path.realpath, guarded):
        if access.level(path) == "write":
            zones[path] = "read"
    # Renaming a folder would carry a guarded path out from under its zone. A mount point stays.
    writable = tuple(zone.rstrip("/") + "/" for zone, level in zones.items() if level == "write")
    kept = [*zones, *map(str, links)]
    around = {parent for path in kept for parent in _parents(path) if parent.startswith(writable)}
    zones.update({parent: "write" for parent in around if access.level(parent) == "write"})
    return sorted(zone for zone in zones.items() if os.access(zone[0], os.F_OK))


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
