"""JSON, as bytes."""

import json
from collections.abc import AsyncIterator, Iterable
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


def separated(elements: Iterable[bytes]) -> list[bytes]:
    """The elements with commas between them, ready for one final join."""
    return [piece for element in elements for piece in (b",", element)][1:]


async def joined(chunks: AsyncIterator[bytes], start: bytes = b"") -> bytes:
    """A whole answer, or ValueError if it is too long to be one."""
    whole = bytearray(start)
    async for chunk in chunks:
        whole += chunk
        if len(whole) > MAX_EVENT_BYTES:
            raise ValueError(f"it is over {MAX_EVENT_BYTES >> 20} MiB")
    return bytes(whole)
