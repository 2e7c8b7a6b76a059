"""A disposable copy of the view, so that resuming costs the same however long the log is."""

import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from lowtide.context.view import View
from lowtide.store import log
from lowtide.store.files import replacing

_CHECKED = 4096  # bytes before the cache's offset that must still be the same


class _Cached(msgspec.Struct):
    fields: tuple[str, ...]  # a cache from a lowtide whose view differed is of no use
    offset: int
    checksum: int
    view: View


def load(path: Path) -> View:
    """The view at the end of the log at `path`."""
    view, offset = View(), 0
    with suppress(OSError, ValueError):
        held = msgspec.msgpack.decode(_beside(path).read_bytes(), type=_Cached)
        if held.fields == View.__struct_fields__ and held.checksum == _checksum(path, held.offset):
            view, offset = held.view, held.offset
    for event in log.read(path, offset):
        view.apply(event)
    return view


def save(path: Path, view: View, offset: int) -> None:
    with suppress(OSError, OverflowError), replacing(_beside(path)) as file:
        held = _Cached(View.__struct_fields__, offset, _checksum(path, offset), view)
        file.write(msgspec.msgpack.encode(held))


def _beside(path: Path) -> Path:
    return path.with_name("view.cache")


def _checksum(path: Path, offset: int) -> int:
    with path.open("rb") as file:
        start = file.seek(max(0, offset - _CHECKED))
        return zlib.crc32(file.read(offset - start))
