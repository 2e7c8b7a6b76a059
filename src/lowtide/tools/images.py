"""Images as tool results."""

import struct

from lowtide.core.events import Image
from lowtide.plugins import Host, Output

MOST_BYTES = 3_750_000  # 5 MB as base64, the strictest provider's limit
_LONGEST_SIDE = 8000
_PIXELS_A_TOKEN = 750
_MOST_TOKENS = 4800  # providers scale larger images down


def image_kind(start: bytes) -> str | None:
    if start.startswith(b"\x89PNG\r\n\x1a\n"):
        return "png"
    if start.startswith(b"\xff\xd8\xff"):
        return "jpeg"
    if start.startswith((b"GIF87a", b"GIF89a")):
        return "gif"
    return "webp" if start.startswith(b"RIFF") and start[8:12] == b"WEBP" else None


def show(host: Host, name: str, kind: str, data: bytes) -> Output:
    """The image itself if it can be sent. One that a provider refuses would fail every request."""
    if not host.model.config.images:
        return Output(f"[{name} is a {kind} image, which this model cannot see]")
    width, height = _dimensions(kind, data)
    if len(data) > MOST_BYTES or max(width, height) > _LONGEST_SIDE:
        limits = f"{MOST_BYTES:,} bytes and {_LONGEST_SIDE} pixels a side"
        return Output(f"{name} is too large to show. Scale a copy to within {limits}.", error=True)
    if not width or not height:
        return Output(f"{name} is a damaged {kind} image.", error=True)
    tokens = min(_MOST_TOKENS, 85 + width * height // _PIXELS_A_TOKEN)
    stored = host.session.spills.capture(data, kind)
    if stored.partial:
        return Output(f"{name} could not be stored with the session, so is not shown.", error=True)
    image = Image(stored.keep(), f"image/{kind}", len(data), tokens)
    return Output(f"[{name}, {width}x{height}]", images=[image])


def _dimensions(kind: str, data: bytes) -> tuple[int, ...]:
    try:
        if kind == "png":
            return struct.unpack_from(">II", data, 16) if b"IEND" in data else (0, 0)
        if kind == "gif":
            return struct.unpack_from("<HH", data, 6)
        return _jpeg(data) if kind == "jpeg" else _webp(data)
    except struct.error:
        return 0, 0


def _jpeg(data: bytes) -> tuple[int, ...]:
    at = 2
    while True:
        marker, length = struct.unpack_from(">xBH", data, at)
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):  # the start of a frame
            return struct.unpack_from(">HH", data, at + 5)[::-1]
        at += 1 if marker == 0xFF else 2 + length


def _webp(data: bytes) -> tuple[int, ...]:
    if data[12:16] == b"VP8X":
        return tuple(1 + int.from_bytes(data[at : at + 3], "little") for at in (24, 27))
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return 1 + (bits & 0x3FFF), 1 + (bits >> 14 & 0x3FFF)
    return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
