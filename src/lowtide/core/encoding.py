"""Bytes as text, whatever they were saved in. Every guess at an encoding is made here."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF32_BE

from lowtide.core.text import clean

UTF8 = "utf-8"
SAMPLE = 1 << 20  # bytes; enough to tell an encoding by

_WORD_ENDS = re.compile(rb"[\t\n\r \x1b]+")


def encoding_of(data: bytes) -> str | None:
    """The codec that `data` is written in, or None if it is not text.

    The codec leaves a byte order mark in the text, so it serves for any part of `data`.
    """
    if len(data) > SAMPLE:  # it may hold nothing but ASCII for a long while
        parts = (data[at : at + SAMPLE] for at in range(0, len(data), SAMPLE))
        data = next((part for part in parts if not part.isascii() or b"\0" in part), b"")
    if _is_utf8(data):
        return UTF8
    import chardet

    if b"\0" not in data:
        # One Chinese comment would be lost among a thousand lines of code.
        data = b" ".join(word for word in _WORD_ENDS.split(data) if not word.isascii())
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(data, encoding_era=era, prefer_superset=True, compat_names=False)
    name = found["encoding"]
    if name in ("utf-16", "utf-32"):
        return f"{name}-be" if data.startswith((BOM_UTF16_BE, BOM_UTF32_BE)) else f"{name}-le"
    return UTF8 if name == "utf-8-sig" else name


def decode(data: bytes, encoding: str | None = None) -> str:
    """Text that can be sent, with no byte order mark. For a part, give the whole's `encoding`."""
    text = data.decode(encoding or encoding_of(data) or UTF8, "replace")
    return clean(text).removeprefix("\ufeff")


def _is_utf8(data: bytes) -> bool:
    """A log stays UTF-8 in spite of a stray byte or NUL, either of which rules that out for
    chardet. The usual case is also spared its import."""
    if data.count(0) > len(data) // 100 + 2:
        return False
    text = data.decode(errors="ignore")
    stray_bytes = len(data) - len(text.encode())
    sound_characters = len(text) - len(text.encode("ascii", "ignore"))
    return sound_characters >= 3 * stray_bytes
