"""Owner-only files and folders."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def make_private(folder: Path) -> Path:
    """Make `folder` and any missing parents, for their owner alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def bytes_under(folder: str | Path) -> int:
    """What is deleted meanwhile, by a sweep for example, counts as nothing."""
    size = 0
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                inner = entry.is_dir(follow_symlinks=False)
                size += bytes_under(entry.path) if inner else entry.stat().st_size
    return size


def open_private(path: str | Path, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def record(listing: Path, path: Path) -> None:
    """Add to a list of paths, such as a session's folders that lie outside its own."""
    with open(listing, "ab", opener=open_private) as file:
        file.write(bytes(path) + b"\n")


def recorded(listing: Path) -> list[Path]:
    try:
        return [Path(os.fsdecode(line)) for line in listing.read_bytes().split(b"\n") if line]
    except FileNotFoundError:
        return []


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Write `path` whole or not at all."""
    draft = make_private(path.parent) / f".{path.name}.{os.urandom(4).hex()}"
    try:
        with open(draft, "xb", opener=open_private) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
