"""A session on disk, as the engine's journal."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import structs

from lowtide.context.journal import Content, E, Journal
from lowtide.core.errors import StorageError
from lowtide.core.events import Checkpoint, Image, Logged, Result, Rewind, Undo, User
from lowtide.store import log, view_cache
from lowtide.store.spills import Spills

_encode = msgspec.json.Encoder().encode


class Session(Journal):
    """Open for writing, which locks out other writers, unless `writable` is False."""

    def __init__(self, path: Path, spills: Spills, *, writable: bool = True) -> None:
        self.id, self.path, self.spills = path.parent.name, path, spills
        self._writer = log.Writer(path) if writable else None
        try:
            super().__init__(time.time, view_cache.load(path))
            if writable:
                self._find_images()
        except BaseException:
            if self._writer:
                self._writer.close()
            raise

    def append(self, event: E) -> E:
        event = super().append(event)
        if isinstance(event, Checkpoint):
            self._cache_view()
        elif isinstance(event, Rewind | Undo):
            self._find_images()
        return event

    def events(self, words: Sequence[str] = ()) -> Iterator[Logged]:
        needles = [_encode(word)[1:-1].lower() for word in words]
        for offset, line in log.lines(self.path):
            if needles and b'"spill":{' not in line:
                lowered = line.lower()
                if not all(needle in lowered for needle in needles):
                    continue
            if not line.isspace():
                yield log.parse(self.path, offset, line)

    def find(self, seq: int) -> Logged | None:
        return log.find(self.path, seq)

    def hold(self, text: str) -> Content:
        return self.spills.capture(text.encode(errors="replace"))

    def stored(self, path: str) -> Content:
        return self.spills.content(path)

    def sync(self) -> None:
        if self._writer:
            self._writer.sync()

    def close(self) -> None:
        if self._writer:
            self._cache_view()
            self._writer.close()
            self._writer = None

    def _record(self, event: E) -> E:
        if self._writer is None:
            raise StorageError(f"Session {self.id} is not open for writing. Resume it first.")
        event, line = self.spills.redactor.logged(event)
        self._writer.append(line + b"\n")
        return event

    def _find_images(self) -> None:
        """A provider opens an image by its path, which a sweep or a fork may have outdated."""

        def found(image: Image) -> Image:
            return structs.replace(image, path=str(self.spills.restore(Path(image.path))))

        for index, item in enumerate(self.view.items if self.view.media else ()):
            if isinstance(item, Result | User) and item.images:
                self.view.items[index] = structs.replace(item, images=[*map(found, item.images)])

    def _cache_view(self) -> None:
        if self._writer:
            view_cache.save(self.path, self.view, self._writer.size)
