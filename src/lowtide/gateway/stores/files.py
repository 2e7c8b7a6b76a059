"""The embedded store: the home's own sessions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from lowtide.core.errors import Busy, LowtideError
from lowtide.gateway.stores.base import PREFIX, Log, tries
from lowtide.store import log
from lowtide.store.files import make_private
from lowtide.store.sessions import Sessions


class Files:
    def __init__(self, home: Path) -> None:
        self._sessions = Sessions(home, home)

    def path(self, name: str) -> Path:
        return self._sessions.folder / name / "log.jsonl"

    @asynccontextmanager
    async def locked(self, name: str) -> AsyncIterator[Log]:
        path = self.path(name)
        async for _ in tries():
            make_private(path.parent)
            with suppress(Busy):
                writer = log.Writer(path)
                break
        try:
            yield _File(path, writer)
        finally:
            if not writer.size:  # or it would be listed as a session
                with suppress(OSError):
                    path.unlink()
                    path.parent.rmdir()
            writer.close(flush=False)  # what a power cut takes, the next request brings again

    async def check(self) -> None:
        make_private(self._sessions.folder)

    async def expire(self, before: float) -> int:
        return await asyncio.to_thread(self._expire, before)

    async def aclose(self) -> None:
        pass

    def _expire(self, before: float) -> int:
        deleted = 0
        for folder in self._sessions.folder.glob(f"{PREFIX}*"):
            with suppress(OSError, LowtideError):  # it is in use, or another has deleted it
                if self.path(folder.name).stat().st_mtime < before:
                    self._sessions.delete(folder.name)
                    deleted += 1
        return deleted


class _File:
    def __init__(self, path: Path, writer: log.Writer) -> None:
        self._path, self._writer = path, writer

    async def read(self, start: int) -> bytes | None:
        if start >= self._writer.size:
            return b"" if start == self._writer.size else None
        with self._path.open("rb") as file:
            file.seek(start)
            return file.read()

    async def append(self, lines: bytes, at: int) -> None:
        self._writer.append(lines)
