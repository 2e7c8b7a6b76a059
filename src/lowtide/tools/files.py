"""What the file tools share: opening a real path safely, and telling whether a file changed."""

import asyncio
import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self, TypeVar

from lowtide.core import encoding
from lowtide.core.text import clean
from lowtide.plugins import Host, ToolError
from lowtide.tools.document import ends_lines_with_cr

T = TypeVar("T")

SMALL = 1 << 20  # bytes; work on less than this is quicker than a hop to a thread is worth
_DRAFT = ".lowtide-"  # and twelve hex digits
_SEARCHED = 64 << 20
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class Seen(NamedTuple):
    """What the model knows of a file."""

    digest: str
    unread_from: int | None = None  # the first line that it has not been shown
    # Where it is not UTF-8. A few accents fit several encodings, and an edit could tip the guess.
    encoding: str | None = None

    def logged(self, path: str) -> dict[str, str]:
        """As `Result.seen`."""
        codec = self.encoding if self.encoding != encoding.UTF8 else None
        return {clean(path): f"{self.digest},{self.unread_from or ''},{codec or ''}".rstrip(",")}

    @classmethod
    def of(cls, host: Host, path: str) -> Self | None:
        digest, line, codec, *_ = f"{host.session.view.seen.get(clean(path), '')},,".split(",")
        return cls(digest, int(line) if line else None, codec or None) if digest else None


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


def is_draft(path: str) -> bool:
    return path[-12 - len(_DRAFT) : -12] == _DRAFT


@contextmanager
def drafted(name: str, folder: int) -> Iterator[str]:
    """A name to write under, which then takes the place of `name` whole or not at all."""
    draft = _DRAFT + os.urandom(6).hex()
    try:
        yield draft
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
        raise


def open_real(path: str) -> BinaryIO:
    with folder_of(path) as folder:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        return os.fdopen(os.open(Path(path).name, flags, dir_fd=folder), "rb")


def encoding_of(file: BinaryIO) -> str | None:
    """None if the file is binary. It is left at its start."""
    sample = file.read(encoding.SAMPLE)
    # A log may hold nothing but ASCII for a long while.
    while sample.isascii() and b"\0" not in sample and file.tell() < _SEARCHED:
        if not (following := file.read(encoding.SAMPLE)):
            break
        sample = following
    file.seek(0)
    return encoding.encoding_of(sample)


@contextmanager
def as_utf8(file: BinaryIO, codec: str, *, keep_cr: bool = False) -> Iterator[BinaryIO]:
    """The file itself if it is UTF-8 with LF or CRLF, and else a copy that is."""
    start = file.read(1 << 16)
    file.seek(0)
    cr_only = not keep_cr and ends_lines_with_cr(start.decode(codec, "replace"))
    if codec == encoding.UTF8 and not cr_only:
        yield file
        return
    from tempfile import TemporaryFile

    reader = io.TextIOWrapper(file, codec, "replace", newline=None if cr_only else "")
    with TemporaryFile() as copy:
        while text := reader.read(SMALL):
            copy.write(text.encode())
        copy.seek(0)
        yield copy


def digest(file: BinaryIO) -> str:
    """Of the content, or of the size and time where reading it all would be slow."""
    found = os.fstat(file.fileno())
    if found.st_size > SMALL:
        return f"{found.st_size}@{found.st_mtime_ns}"
    return sha256(os.pread(file.fileno(), found.st_size, 0)).hexdigest()[:16]
