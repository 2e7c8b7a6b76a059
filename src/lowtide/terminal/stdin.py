"""Lines of stdin, read aside so that background jobs and signals are served meanwhile."""

import asyncio
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lowtide.core.encoding import decode
from lowtide.core.errors import UsageError

_LONGEST = 64 << 20


class Lines:
    """A question may come up while the prompt waits, so a line goes to whoever asked last."""

    def __init__(self) -> None:
        # Not sys.stdin, whose lock a waiting thread would hold while Python shuts down.
        self._file = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
        self._waiting: list[asyncio.Future[bytes]] = []
        self._reading = False

    async def read(self, prompt: str) -> str | None:
        """None at the end of the input."""
        if self._file.isatty():
            print(prompt, end="", file=sys.stderr, flush=True)
        self._waiting.append(line := asyncio.get_running_loop().create_future())
        self._read_aside()
        if len(data := await line) > _LONGEST:
            raise UsageError("A line is over 64 MiB. Save it as a file, and name that instead.")
        if b"\0" in data:
            raise UsageError("The input is binary or UTF-16. Convert it to UTF-8 first.")
        return decode(data).rstrip("\r\n") if data else None

    async def answer(self, prompt: str) -> str | None:
        termios.tcflush(self._file, termios.TCIFLUSH)  # what was typed ahead is no answer
        return await self.read(prompt)

    @contextmanager
    def unseen(self) -> Iterator[None]:
        usual, hidden = termios.tcgetattr(self._file), termios.tcgetattr(self._file)
        hidden[3] = hidden[3] & ~termios.ECHO | termios.ECHONL  # the local modes
        termios.tcsetattr(self._file, termios.TCSANOW, hidden)
        try:
            yield
        finally:
            termios.tcsetattr(self._file, termios.TCSANOW, usual)

    def _read_aside(self) -> None:
        loop = asyncio.get_running_loop()

        def wait() -> None:
            data = b""
            with suppress(OSError):
                data = self._file.readline(_LONGEST + 1)
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._deliver, data)

        if not self._reading:
            self._reading = True
            threading.Thread(target=wait, daemon=True).start()

    def _deliver(self, data: bytes) -> None:
        self._reading = False
        self._waiting = [line for line in self._waiting if not line.cancelled()]
        if self._waiting:
            self._waiting.pop().set_result(data)
        if self._waiting:
            self._read_aside()
