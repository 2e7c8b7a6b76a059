"""Reading a log of any known format as a stream of our own events."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BufferedReader
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from lowtide.config.document import MALFORMED
from lowtide.core.errors import StorageError, UsageError
from lowtide.core.events import Logged, Route
from lowtide.core.text import clean
from lowtide.core.vendor import Record
from lowtide.insight.importers.base import DAMAGED, Importer
from lowtide.insight.importers.claude import ClaudeCode
from lowtide.insight.importers.codex import Codex
from lowtide.insight.importers.dsh import Dsh
from lowtide.insight.importers.messages import Messages
from lowtide.insight.importers.pi import Pi
from lowtide.store import log

__all__ = ["DAMAGED", "Log"]

IMPORTERS: tuple[type[Importer], ...] = (Dsh, Codex, ClaudeCode, Pi, Messages)

_TELLING_LINES = 200  # a format must show itself within these
_BOM, _ZSTD = b"\xef\xbb\xbf", b"\x28\xb5\x2f\xfd"
_ours: Callable[[bytes], Logged] = msgspec.json.Decoder(Logged).decode


class _Wrapped(msgspec.Struct):
    messages: list[msgspec.Raw]


class Log:
    """A log file, opened for reading only. `assumed` prices a model that nothing else does."""

    def __init__(self, path: Path, assumed: Route | None = None) -> None:
        self.path, self.assumed = path, assumed
        # These two are whole once `events` is exhausted.
        self.skipped: Counter[str] = Counter()
        self.partial_subagents = 0

    def events(self, progress: Callable[[int], object] = int) -> Iterator[Logged]:
        """`progress` is told now and then how many more bytes of the file have been read."""
        self.skipped.clear()
        self.partial_subagents = 0
        try:
            with self.path.open("rb") as file:
                yield from self._convert(self._watched(file, progress))
        except OSError as error:
            raise StorageError(
                f"Cannot read {self.path}: {error.strerror}.",
                code="unreadable",
                path=self.path,
                reason=error.strerror,
            ) from None

    def records_of(self, path: Path) -> Iterator[Record]:
        try:
            with path.open("rb") as file:
                for line in self._watched(file, int):
                    if (record := _record(line)) is None:
                        self._pass_over(line, None)
                    else:
                        yield record
        except (OSError, UsageError):
            self.skipped[DAMAGED] += 1

    def _watched(self, file: BufferedReader, progress: Callable[[int], object]) -> Iterator[bytes]:
        told = 0
        for number, line in enumerate(self._lines(file)):
            if not number % 64 and file.seekable():
                progress(file.tell() - told)
                told = file.tell()
            if not line.isspace():
                yield line

    def _lines(self, file: BufferedReader) -> Iterator[bytes]:
        if file.peek(4).startswith(_ZSTD):
            return self._unpacked(file)
        if file.peek(3).startswith(_BOM):
            file.read(3)
        start = file.peek(1).lstrip()[:64]
        opening = start.partition(b"\n")[0].rstrip()
        if start.startswith((b"[", b'{"messages"')) or opening == b"{":
            return self._document(file.read())
        return file

    def _document(self, data: bytes) -> Iterator[bytes]:
        """A file that opens as one JSON value does. It may yet hold one value a line."""
        try:
            return _listed(data)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise UsageError(
                    f"{self.path}:{error.lineno} is not valid JSON: {error.msg}. Mend that line.",
                    code="bad-log-line",
                    path=self.path,
                    line=error.lineno,
                ) from None
        except MALFORMED:
            pass
        return iter(data.splitlines(keepends=True))

    def _unpacked(self, file: BufferedReader) -> Iterator[bytes]:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        try:
            with suppress(EOFError), zstd.open(file) as unpacked:  # the last frame may be torn
                yield from unpacked
        except zstd.ZstdError:
            self.skipped[DAMAGED] += 1

    def _convert(self, lines: Iterator[bytes]) -> Iterator[Logged]:
        head: list[bytes] = []
        for line in islice(lines, _TELLING_LINES):
            head.append(line)
            if not (record := _record(line)):
                continue
            if isinstance(record.get("messages"), list) and "type" not in record:
                return self._convert(chain.from_iterable(map(self._inside, chain([line], lines))))
            if record.get("type") == "session" and record.keys() >= {"seq", "version"}:
                return chain([log.parse(self.path, 0, line)], self._own(lines))
            if kind := next((kind for kind in IMPORTERS if kind.recognises(record)), None):
                return self._foreign(kind(self), chain(head, lines))
        raise UsageError(
            f"{self.path} is {'in no known format' if head else 'empty'}. Give a log of lowtide, "
            "DSH, Claude Code, Codex or pi, or OpenAI-style messages as JSON or JSONL, in UTF-8.",
            code="unknown-log",
            path=self.path,
        )

    def _inside(self, line: bytes) -> Iterator[bytes]:
        try:
            return _listed(line)
        except MALFORMED:
            return iter([line])

    def _own(self, lines: Iterator[bytes]) -> Iterator[Logged]:
        for line in lines:
            try:
                yield _ours(line)
            except MALFORMED as error:
                unknown = str(error).endswith("at `$.type`")
                self._pass_over(line, _record(line) if unknown else None)

    def _foreign(self, importer: Importer, lines: Iterator[bytes]) -> Iterator[Logged]:
        for importer.origin, line in enumerate(lines):
            if (record := _record(line)) is None:
                self._pass_over(line, None)
                continue
            try:
                importer.take(record)
            except MALFORMED:
                self.skipped[DAMAGED] += 1
            yield from importer.ready
            importer.ready.clear()
        importer.finish()
        yield from importer.ready

    def _pass_over(self, line: bytes, record: Record | None) -> None:
        if record or line.endswith(b"\n"):  # otherwise it is torn, or still being written
            self.skipped[str((record or {}).get("type", DAMAGED))] += 1


def _listed(document: bytes) -> Iterator[bytes]:
    """Each message of a JSON list, bare or under `messages`."""
    held = _decoded(document, list[msgspec.Raw] | _Wrapped)
    return map(bytes, held.messages if isinstance(held, _Wrapped) else held)


def _decoded(data: bytes, kind: Any = Any) -> Any:
    try:
        return msgspec.json.decode(data, type=kind)
    except ValueError:
        # JavaScript cuts strings through an emoji and Python writes NaN. msgspec refuses both.
        lenient = json.loads(data.decode(errors="replace"), parse_constant=lambda _: None)
        return msgspec.json.decode(clean(json.dumps(lenient, ensure_ascii=False)), type=kind)


def _record(line: bytes) -> Record | None:
    try:
        record = _decoded(line)
    except MALFORMED:
        return None
    return record if isinstance(record, dict) else None
