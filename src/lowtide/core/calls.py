"""Reading tool calls, whichever harness's tools they name."""

from collections.abc import Iterator
from typing import Any

import msgspec

from lowtide.core.events import Call
from lowtide.core.text import one_line

_PATH_KEYS = ("file_path", "filePath", "path")
_SUBJECT_KEYS = ("command", "cmd", "pattern", "url", "query", *_PATH_KEYS, "prompt")
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def arguments(call: Call) -> dict[str, Any]:
    """The call's arguments, or none if they are not a JSON object."""
    try:
        return _decode(call.arguments)
    except (msgspec.DecodeError, RecursionError):
        return {}


def path_in(given: dict[str, Any]) -> str | None:
    return _first_text(given, _PATH_KEYS)


def subject(call: Call, width: int = 80) -> str:
    """What the call is about, on one line: its command, pattern or path, or its plain values."""
    given = arguments(call)
    about = _first_text(given, _SUBJECT_KEYS) or (_plain_values(given) if given else call.arguments)
    return one_line(about, width)


def texts(call: Call) -> Iterator[str]:
    """Every string among the arguments, however deep."""
    pending: list[object] = [arguments(call) or call.arguments]
    while pending:
        if isinstance(value := pending.pop(), str):
            yield value
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value


def _plain_values(given: dict[str, Any]) -> str:
    """A switch that is on shows as its name, as in `34 stop`."""
    words = []
    for name, value in given.items():
        if value is True:
            words.append(name)
        elif isinstance(value, str | int | float) and value is not False:
            words.append(str(value))
    return " ".join(words)


def _first_text(given: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((value for key in keys if isinstance(value := given.get(key), str)), None)
