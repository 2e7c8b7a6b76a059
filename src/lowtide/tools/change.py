"""Changing a file: the checks and the atomic replacement that `write` and `edit` share."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lowtide.context import markers
from lowtide.core import hunks
from lowtide.plugins import Host, Output, ToolError
from lowtide.tools import files
from lowtide.tools.access import Access

# From a file's text (None if there is no file) to its new text and a confirmation.
Revise = Callable[[str | None], tuple[str, str]]

_LARGEST = 32 << 20
_BOM = "\ufeff"


async def change(host: Host, tool: str, given: str, written: str, revise: Revise) -> Output:
    """Revise the file that `given` names. `written` is the text that the model supplies."""
    access = Access(host)
    path = await access.writable(given, tool)
    name = access.name(path)
    size = files.size_of(path, name)
    if size and size > _LARGEST:
        raise ToolError(f"{name} is over {_LARGEST >> 20} MB. Change it with bash.")

    def work() -> Output:
        old, found = (None, None) if size is None else _current(host, path, name)
        bom = _BOM if old and old.startswith(_BOM) else ""
        before = old and old.removeprefix(_BOM)
        after, confirmation = revise(before)
        _check(name, before or "", after, written)
        data = (after if after.startswith(bom) else bom + after).encode(errors="surrogateescape")
        try:
            digest = _replace(path, data, found)
        except OSError as error:
            raise ToolError(f"Cannot write {name}: {error.strerror}. It is unchanged.") from error
        changed = hunks.between(name, before or "", after)
        return Output(confirmation, seen={path: digest}, hunks=changed)

    return await files.sized((size or 0) + len(written), work)


def with_line_ends(text: str, like: str) -> str:
    """`text` with CRLF if most lines of `like` end so."""
    if like.count("\r\n") * 2 > like.count("\n"):
        return text.replace("\r\n", "\n").replace("\n", "\r\n")
    return text


def _current(host: Host, path: str, name: str) -> tuple[str, os.stat_result]:
    with files.open_real(path) as file:
        if (seen := host.session.view.seen.get(path)) and seen != files.digest(file):
            raise ToolError(f"{name} has changed since you last read it. Read it again first.")
        found = os.fstat(file.fileno())
        if not found.st_mode & 0o222 or not os.access(path, os.W_OK):
            raise ToolError(f"{name} is read-only. If it is meant to change, chmod it first.")
        return file.read().decode(errors="surrogateescape"), found


def _check(name: str, before: str, after: str, written: str) -> None:
    if marker := markers.introduced(before, after):
        raise ToolError(
            f"Refused: {marker!r} is a marker for text that was left out of your context, not "
            "the text itself. Get the real text with read or recall, or edit around it."
        )
    if not written.isascii() and not before.isascii():
        try:
            before.encode()
        except UnicodeEncodeError:
            raise ToolError(
                f"{name} is not UTF-8, so only ASCII can be put in it safely. "
                "Convert it with iconv in bash first."
            ) from None


def _replace(path: str, data: bytes, old: os.stat_result | None) -> str:
    """Put `data` at `path` whole or not at all, and return its digest."""
    draft = f".lowtide-{os.urandom(6).hex()}"
    with files.folder_of(path, make=True) as folder:
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
        descriptor = os.open(draft, flags, 0o600 if old else 0o666, dir_fd=folder)
        try:
            with os.fdopen(descriptor, "r+b") as file:
                file.write(data)
                file.flush()
                if old:
                    with suppress(PermissionError):
                        os.fchown(descriptor, old.st_uid, old.st_gid)
                    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
                digest = files.digest(file)
            os.replace(draft, Path(path).name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            os.unlink(draft, dir_fd=folder)
            raise
    return digest
