"""Showing the user a command's output while it runs."""

import asyncio
from collections.abc import Callable

from lowtide.core.encoding import decode
from lowtide.core.redactor import Redactor

_SECONDS = 0.1  # between two showings, and before the first, so a quick command has none
_MOST_BYTES = 16 << 10  # in one showing; nobody can read more
_NOT_ASCII = bytes(range(128, 256))


class LiveOutput:
    def __init__(self, show: Callable[[str], None], redactor: Redactor) -> None:
        self._show, self._redactor = show, redactor
        self._unshown = b""
        self._timer: asyncio.TimerHandle | None = None

    def write(self, data: bytes) -> None:
        self._unshown += data
        if len(self._unshown) > _MOST_BYTES:  # from the start of a line, so no secret is cut
            self._unshown = b"\n" + self._unshown[-_MOST_BYTES:].partition(b"\n")[2]
        self._timer = self._timer or asyncio.get_running_loop().call_later(_SECONDS, self._flush)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _flush(self) -> None:
        masked, waiting = self._redactor.split(self._unshown)
        whole = masked.rstrip(_NOT_ASCII)  # the rest may be half a character
        self._unshown, self._timer = masked[len(whole) :] + waiting, None
        if whole:
            self._show(decode(whole))
