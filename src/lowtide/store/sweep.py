"""Compressing old spill files into their sessions. Nothing is deleted without a copy."""

import os
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

from lowtide.store.files import replacing
from lowtide.store.spills import folder_name

_EVERY = 3600.0
_MANY = 200  # folders; looking through more takes long enough for every run to notice
_GRACE = 2.0  # how long an exit waits for a sweep in progress


class Sweeper:
    """Sweeps in the background, at most once an hour. It leaves the `live` folder alone.

    For a root with many folders, the hour holds across processes.
    """

    def __init__(self, sessions: Path, live: Path, days: float) -> None:
        self._sessions, self._live, self._days = sessions, live, days
        self._due = 0.0
        self._thread: threading.Thread | None = None

    def start_if_due(self) -> None:
        if self._days and time.monotonic() >= self._due:
            self._due = time.monotonic() + _EVERY
            self._thread = threading.Thread(target=self._sweep, daemon=True)
            self._thread.start()

    def finish(self) -> None:
        if self._thread:
            self._thread.join(_GRACE)

    def _sweep(self) -> None:
        before, root = time.time() - self._days * 86_400, self._live.parent
        stamp = self._sessions.with_name("swept") / f"{zlib.crc32(bytes(root)):08x}"
        with suppress(OSError):  # whatever is left waits for the next sweep
            if stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < _EVERY:
                return
            folders = list(root.glob("session-*"))
            old = [
                path
                for folder in folders
                if folder != self._live
                for path in folder.iterdir()
                if path.stat().st_mtime < before and not path.name.startswith(".")
            ]
            # A shared root may hold other homes' folders, which are not ours to touch.
            owners = {folder_name(name): name for name in os.listdir(self._sessions)} if old else {}  # noqa: PTH208
            for path in old:
                if owner := owners.get(path.parent.name):
                    _pack(path, self._sessions / owner / "spill")
            if len(folders) > _MANY:
                with replacing(stamp):
                    pass


def _pack(path: Path, archive: Path) -> None:
    import gzip
    import shutil

    with (
        path.open("rb") as plain,
        replacing(archive / f"{path.name}.gz", durable=True) as file,
        gzip.GzipFile(fileobj=file, mode="wb", compresslevel=6) as packed,
    ):
        shutil.copyfileobj(plain, packed)
    path.unlink()
