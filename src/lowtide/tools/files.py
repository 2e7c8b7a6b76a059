"""What the file tools share: opening a real path safely, and telling whether a file changed."""

import asyncio
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, TypeVar

from lowtide.plugins import ToolError

T = TypeVar("T")

SMALL = 1 << 20  # bytes; work on less than this is quicker than a hop to a thread is worth
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


async def sized(size: int, work: Callable[[], T]) -> T:
    """Do `work` on `size` bytes, in a thread if it would hold up the event loop."""
    return work() if size <= SMALL else await asyncio.to_thread(work)


def size_of(path: str, name: str) -> int | None:
    """The size of a regular file, or None if nothing is there."""
    try:
        found = Path(path).stat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(found.st_mode):
        raise ToolError(f"{name} is a folder. List it with glob.")
    if not stat.S_ISREG(found.st_mode):
        raise ToolError(f"{name} is a pipe, socket or device, not a file. Use bash.")
    return found.st_size


@contextmanager
def folder_of(path: str, *, make: bool = False) -> Iterator[int]:
    """The open folder of a real path.

    No link is followed, so a running command cannot swap one in after the path was approved.
    """
    folder = os.open("/", _FOLDER)
    try:
        for part in path.split("/")[1:-1]:
            if make:
                with suppress(OSError):  # it exists, or opening it will say what is wrong
                    os.mkdir(part, dir_fd=folder)
            outer, folder = folder, os.open(part, _FOLDER, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def open_real(path: str) -> BinaryIO:
    with folder_of(path) as folder:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        return os.fdopen(os.open(Path(path).name, flags, dir_fd=folder), "rb")


def digest(file: BinaryIO) -> str:
    """Of the content, or of the size and time where reading it all would be slow."""
    found = os.fstat(file.fileno())
    if found.st_size > SMALL:
        return f"{found.st_size}@{found.st_mtime_ns}"
    return sha256(os.pread(file.fileno(), found.st_size, 0)).hexdigest()[:16]
