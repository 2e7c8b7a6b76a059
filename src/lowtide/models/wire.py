"""JSON and server-sent events, as bytes."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

from lowtide.core.text import clean

Json = dict[str, Any]

# The Responses API repeats a whole reply in one event; the longest reply is under 2 MiB.
MAX_EVENT_BYTES = 32 << 20


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return clean(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def decode(data: bytes) -> Any:
    """Parse JSON or raise ValueError. Half a surrogate pair is kept, since its mate may follow."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return json.loads(data.decode(errors="replace"))


def with_field(encoded: bytes, name: str, value: bytes) -> bytes:
    """An encoded object, which must not be empty, with one more field."""
    return b'%s,"%s":%s}' % (encoded[:-1], name.encode(), value)


def separated(elements: Iterable[bytes]) -> list[bytes]:
    """The elements with commas between them, ready for one final join."""
    return [piece for element in elements for piece in (b",", element)][1:]


class EventSplitter:
    """Cuts a stream into the `data` of its events. Every dialect repeats the event's name there."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        events = []
        *lines, rest = chunk.split(b"\n")
        if lines and self._line:
            self._size -= sum(map(len, self._line))
            lines[0] = b"".join([*self._line, lines[0]])
            self._line = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" ").removesuffix(b"\r"))
                self._size += len(line)
            elif line in (b"", b"\r"):
                if data := b"\n".join(self._data):
                    events.append(data)
                self._data, self._size = [], 0
        if rest:
            self._line.append(rest)
            self._size += len(rest)
        if self._size > MAX_EVENT_BYTES:
            raise ValueError(f"one event is over {MAX_EVENT_BYTES >> 20} MiB")
        return events
