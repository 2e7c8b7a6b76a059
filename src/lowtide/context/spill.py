"""The preview that stands for content too large to show: head, tail, and the verdict between."""

import re
from collections.abc import Iterator

from lowtide.context.journal import Content
from lowtide.core import encoding, tokens
from lowtide.core.text import one_line

_CHUNK = 1 << 20
_SAMPLE = 1 << 16
_SEARCHED = 64 << 20  # bytes at each end in which alarms are looked for
# Strongest first: a log may say "0 errors" on every line and FAILED once.
_ALARMS = ["FAIL", "Traceback", "panic", "FATAL", "fatal", "ERROR", "Error", "error", "Exception"]
_ALARMS += ["not ok", "failed", "失败", "错误"]
_ALARMS_SHOWN = 6
_HITS_A_CHUNK = 20
_DIGITS = re.compile(r"\d+")


def codec_of(content: Content) -> str:
    """Judged by both ends of long content. What is not text counts as UTF-8 with stray bytes."""
    if content.size <= 2 * _SAMPLE:
        sample = content.read(0, content.size)
    else:
        aligned = (content.size - _SAMPLE) // 4 * 4  # for UTF-16 and UTF-32
        sample = content.read(0, _SAMPLE) + content.read(aligned, _SAMPLE)
    return encoding.encoding_of(sample) or encoding.UTF8


def is_binary(content: Content) -> bool:
    start = content.read(0, 4096)
    return encoding.decode(start, codec_of(content)).count("\ufffd") > max(8, len(start) // 10)


def text_of(content: Content) -> str:
    return encoding.decode(content.read(0, content.size), codec_of(content))


def size_in_tokens(content: Content) -> int:
    """Exact for short content, and from a sample for long."""
    if content.size <= 4 * _SAMPLE:
        return tokens.estimate(text_of(content))
    middle = content.read(content.size // 8 * 4, _SAMPLE)
    return tokens.estimate(encoding.decode(middle, codec_of(content))) * content.size // _SAMPLE


def preview(content: Content, limit: int, advice: str, ending: str) -> str:
    """Text within `limit` tokens. `advice` says how to see the rest; `ending` closes the text."""
    if is_binary(content):
        return f"[{content.size:,} bytes of binary data; {advice}]\n{ending}"
    allowed = max(0, limit - tokens.estimate(advice + ending) - 50)
    for_alarms = min(allowed // 5, 400)
    codec, reach = codec_of(content), min(content.size // 2, allowed * 8)
    opening = _part(content, 0, reach, codec)
    closing = _part(content, (content.size - reach + 3) // 4 * 4, reach, codec)
    head = _to_line_end(tokens.head(opening, (allowed - for_alarms) * 3 // 5))
    tail = _from_line_start(tokens.tail(closing, (allowed - for_alarms) * 2 // 5))
    start = len(head.encode(codec, "replace"))
    end = max(start, content.size - len(tail.encode(codec, "replace")))
    first = head.count("\n") + 1
    alarms, last = _scan(content, start, end, first, codec)
    note = f"[... lines {first}-{last} omitted, {end - start:,} bytes; {advice} ...]"
    shown = tokens.head("".join(f"line {n}: {line}\n" for n, line in alarms), for_alarms)
    middle = f"{note}\n" + (f"[among them:]\n{shown.rstrip()}\n[...]\n" if shown else "")
    return "\n".join((head.removesuffix("\n"), middle + tail.removesuffix("\n"), ending))


def chunks(content: Content, start: int, end: int, overlap: int = 0) -> Iterator[tuple[int, bytes]]:
    """Each offset with its bytes, and `overlap` more, so that no match is cut in two."""
    for offset in range(start, end, _CHUNK):
        yield offset, content.read(offset, min(_CHUNK + overlap, end - offset))


def _part(content: Content, offset: int, length: int, codec: str) -> str:
    text = encoding.decode(content.read(offset, length), codec)
    return text.strip("\ufffd")  # the cut may fall inside a character


def _to_line_end(head: str) -> str:
    end = head.rfind("\n") + 1
    return head[:end] if end > len(head) // 2 else head


def _from_line_start(tail: str) -> str:
    start = tail.find("\n") + 1
    return tail[start:] if start < len(tail) // 2 else tail


def _scan(
    content: Content, start: int, end: int, line: int, codec: str
) -> tuple[list[tuple[int, str]], int]:
    """A few unlike lines that report a failure, with their numbers; and the last line's number."""
    found: dict[str, tuple[int, int, str]] = {}
    chunk = b""
    alarms = [word for alarm in _ALARMS if (word := alarm.encode(codec, "ignore"))]
    for offset, chunk in chunks(content, start, end):
        far = start + _SEARCHED <= offset < end - _SEARCHED
        for rank, alarm in enumerate(() if far else alarms):
            if sum(held <= rank for held, _, _ in found.values()) >= _ALARMS_SHOWN:
                break
            for at, text in _lines_with(chunk, alarm, codec):
                if (shape := _DIGITS.sub("", text)) not in found:
                    found[shape] = (rank, line + chunk.count(b"\n", 0, at), text)
        line += chunk.count(b"\n")
    strongest = sorted(found.values())[:_ALARMS_SHOWN]
    last_line = line - 1 if chunk.endswith(b"\n") else line
    return sorted((number, text) for _, number, text in strongest), last_line


def _lines_with(chunk: bytes, word: bytes, codec: str) -> Iterator[tuple[int, str]]:
    end = 0
    for _ in range(_HITS_A_CHUNK):
        if (at := chunk.find(word, end)) < 0:
            return
        left = max(0, at - 80)
        start = max(left, chunk.rfind(b"\n", left, at) + 1)
        line = chunk[start : at + 160].split(b"\n", 1)[0]
        end = start + len(line)
        yield at, one_line(encoding.decode(line, codec), 200)
