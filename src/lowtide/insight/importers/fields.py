"""Sizes and times, as every importer reads them."""

from datetime import datetime
from typing import Any

from lowtide.config.document import MALFORMED
from lowtide.core.tokens import MESSAGE_OVERHEAD, estimate

_SAMPLE = 600
_LATEST = 4e9  # in seconds, the year 2096; anything larger is in milliseconds


def size(*texts: str) -> int:
    """`message_tokens`, from three samples of a long text: a log may be hundreds of megabytes."""
    total = 0
    for text in filter(None, texts):
        if (length := len(text)) > 4 * _SAMPLE:
            starts = (length * sixth // 6 - _SAMPLE // 2 for sixth in (1, 3, 5))
            sample = "".join(text[start : start + _SAMPLE] for start in starts)
            total += estimate(sample) * length // len(sample) + MESSAGE_OVERHEAD
        else:
            total += estimate(text) + MESSAGE_OVERHEAD
    return total or MESSAGE_OVERHEAD


def moment(stamp: Any) -> float:
    """Unix seconds from ISO 8601, seconds or milliseconds. Zero is unknown."""
    try:
        dated = isinstance(stamp, str) and not stamp.replace(".", "").isdigit()
        seconds = datetime.fromisoformat(stamp).timestamp() if dated else float(stamp or 0)
    except MALFORMED:
        return 0.0  # the record counts all the same
    seconds = seconds / 1000 if seconds > _LATEST else seconds
    return seconds if 0 < seconds <= _LATEST else 0.0
