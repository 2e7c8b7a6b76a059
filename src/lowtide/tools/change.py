"""Changing a file: the checks and the atomic replacement that `write` and `edit` share."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from lowtide.context import markers
from lowtide.core import hunks
from lowtide.core.encoding import UTF8, encoding_of
from lowtide.core.hunks import Hunk
from lowtide.core.redactor import Redactor
from lowtide.core.text import clean
from lowtide.plugins import Declared, Host, Output, Tool, ToolCall, ToolError
from lowtide.tools import files
from lowtide.tools.document import Document, TextFile
from lowtide.tools.files import Seen

A = TypeVar("A", bound=Struct)

_LARGEST = 32 << 20


class Target(Struct, frozen=True):
    """A file as it is before a change."""

    name: str
    redactor: Redactor
    data: bytes = b""
    encoding: str = UTF8
    found: os.stat_result | None = None  # None if there is no file
    unread_from: int | None = None  # see `Seen`

    def document(self, *, by_cell: bool = True) -> Document:
        if by_cell and self.name.endswith(".ipynb"):
            from lowtide.tools import notebook

            if opened := notebook.opened(self.data or notebook.EMPTY):
                return opened
        return TextFile(self.name, self.data, self.encoding)


class Revision(Struct, frozen=True):
    """What a file is to become."""

    data: bytes
    before: str
    after: str
    confirmation: str
    unread_from: int | None = None


def changing_tool(
    name: str, description: str, arguments: type[A], revise: Callable[[A, Target], Revision]
) -> Tool:
    """A tool that revises the file at its `file_path`, and can show the user how beforehand."""

    def planned(given: A, call: ToolCall) -> tuple[Target, Revision]:
        target = _target(call.host, call.path)
        return target, _checked(revise(given, target))

    async def preview(given: A, call: ToolCall) -> list[Hunk]:
        size = _size(call.host, call.path)
        return await files.sized(size, lambda: _hunks(*planned(given, call)))

    async def run(given: A, call: ToolCall) -> Output:
        size = _size(call.host, call.path)
        return await files.sized(size, lambda: _apply(call.path, *planned(given, call)))

    effect = Declared("edit", "file_path")
    return Tool(name, description, arguments, run, effect=effect, preview=preview)


def _apply(path: str, target: Target, revision: Revision) -> Output:
    try:
        digest = _replace(path, revision.data, target.found)
    except OSError as error:
        raise ToolError(
            f"Cannot write {target.name}: {error.strerror}. It is unchanged."
        ) from error
    seen = Seen(digest, revision.unread_from, target.encoding)
    return Output(revision.confirmation, seen=seen.logged(path), hunks=_hunks(target, revision))


def _name(host: Host, path: str) -> str:
    return clean(path.removeprefix(f"{host.workspace}/"))


def _size(host: Host, path: str) -> int:
    name = _name(host, path)
    if (size := files.size_of(path, name) or 0) > _LARGEST:
        raise ToolError(f"{name} is over {_LARGEST >> 20} MB. Change it with bash.")
    return size


def _target(host: Host, path: str) -> Target:
    name, redactor = _name(host, path), host.session.spills.redactor
    if not os.path.lexists(path):
        return Target(name, redactor)
    with files.open_real(path) as file:
        seen = Seen.of(host, path)
        if seen and seen.digest != files.digest(file):
            raise ToolError(f"{name} has changed since you last read it. Read it again first.")
        found = os.fstat(file.fileno())
        if not found.st_mode & 0o222 or not os.access(path, os.W_OK):
            raise ToolError(f"{name} is read-only. If it is meant to change, chmod it first.")
        data = file.read()
    if (encoding := (seen and seen.encoding) or encoding_of(data)) is None:
        raise ToolError(f"{name} is binary. Change it with bash.")
    unread_from = seen.unread_from if seen else 1
    return Target(name, redactor, data, encoding, found=found, unread_from=unread_from)


def _checked(revision: Revision) -> Revision:
    if marker := markers.introduced(revision.before, revision.after):
        raise ToolError(
            f"Refused: {marker!r} is a marker for text that was left out of your context, not "
            "the text itself. Get the real text with read or recall, or edit around it."
        )
    return revision


def _hunks(target: Target, revision: Revision) -> list[Hunk]:
    redact = target.redactor.text  # first, since a hunk may cut a line short
    return hunks.between(target.name, redact(revision.before), redact(revision.after))


def _replace(path: str, data: bytes, old: os.stat_result | None) -> str:
    """Put `data` at `path` whole or not at all, and return its digest."""
    with (
        files.folder_of(path, make=True) as folder,
        files.drafted(Path(path).name, folder) as draft,
    ):
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
        with os.fdopen(
            os.open(draft, flags, 0o600 if old else 0o666, dir_fd=folder), "r+b"
        ) as file:
            file.write(data)
            file.flush()
            if old:
                _inherit(file.fileno(), path, old)
            return files.digest(file)


def _inherit(descriptor: int, path: str, old: os.stat_result) -> None:
    """The owner, the mode and, on Linux, the extended attributes, which hold access lists."""
    with suppress(PermissionError):
        os.fchown(descriptor, old.st_uid, old.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    with suppress(OSError, AttributeError):
        for name in os.listxattr(path, follow_symlinks=False):
            if name.startswith(("user.", "system.")):
                os.setxattr(descriptor, name, os.getxattr(path, name, follow_symlinks=False))
