"""JSON and server-sent events, as bytes."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

from lowtide.core.text import clean

Json = dict[str, Any]

# The Responses API repeats a whole reply in one event; the longest reply is under 2 MiB.
MAX_EVENT_BYTES = 32 << 20
MOST_TOKENS = 1 << 32  # a server that states more has not counted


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
    """Cuts a stream into the `data` of its events. The name matters only if it is `error`."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._size = 0
        self._failed = self._after_return = False

    def feed(self, chunk: bytes) -> list[tuple[bool, bytes]]:
        """For each event that `chunk` ends: whether it is an error, and its data."""
        events = []
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        *lines, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines and self._line:
            self._size -= sum(map(len, self._line))
            lines[0] = b"".join([*self._line, lines[0]])
            self._line = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
                self._size += len(line)
            elif line in (b"event: error", b"event:error"):
                self._failed = True
            elif not line:
                if data := b"\n".join(self._data):
                    events.append((self._failed, data))
                self._data, self._size, self._failed = [], 0, False
        if rest:
            self._line.append(rest)
            self._size += len(rest)
        if self._size > MAX_EVENT_BYTES:
            raise ValueError(f"one event is over {MAX_EVENT_BYTES >> 20} MiB")
        return events
