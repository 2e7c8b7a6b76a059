"""The real command on a real pseudo-terminal, with an emulator to read its screen."""

import fcntl
import os
import select
import signal
import struct
import termios
import time

import pyte
import pytest


class Terminal:
    def __init__(self, lowtide, arguments, columns, rows, env):
        self.screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self.fd, theirs = os.openpty()
        self._size(columns, rows)
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        env = {"TERM": "xterm-256color", "NO_COLOR": "", "SHELL": "/bin/sh", **env}
        self.process = lowtide.start(*arguments, env=env, start_new_session=True, **ends)
        os.close(theirs)

    @property
    def visible(self):
        return self._text(self.screen.buffer[y] for y in range(self.screen.lines))

    @property
    def text(self):
        """The scrollback and the screen."""
        return f"{self._text(self.screen.history.top)}\n{self.visible}"

    def type(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self.fd, data[:1000]) :]
            self.read(0)

    def send(self, line):
        self.type(f"{line}\r")

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self._size(columns, rows)
        self.process.send_signal(signal.SIGWINCH)

    def expect(self, wanted):
        self.until(lambda: wanted in self.text)

    def idle(self):
        self.until(lambda: "esc to interrupt" not in self.visible)

    def until(self, condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline, self.text
            self.read(0.05)

    def wait(self, seconds):
        deadline = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > deadline)

    def ended(self):
        self.until(lambda: self.process.poll() is not None)
        self.read(0)
        assert b"Traceback" not in self.raw, self.text
        return self.process.returncode

    def read(self, seconds):
        while select.select([self.fd], [], [], seconds)[0]:
            try:
                data = os.read(self.fd, 1 << 16)
            except OSError:
                return
            self.raw, seconds = self.raw + data, 0.005
            self._stream.feed(data)

    def _size(self, columns, rows):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def _text(self, lines):
        columns = range(self.screen.columns)
        return "\n".join("".join(line[x].data for x in columns).rstrip() for line in lines).rstrip()


@pytest.fixture
def terminal(lowtide):
    opened = []

    def start(*arguments, columns=80, rows=30, env=None, ready="›"):
        opened.append(started := Terminal(lowtide, arguments, columns, rows, env or {}))
        started.expect(ready)
        return started

    yield start
    for each in opened:
        os.close(each.fd)


@pytest.fixture
def editor(lowtide):
    """Gives the environment in which the user's editor is this shell script."""

    def install(script):
        path = lowtide.folder / "editor"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o700)
        return {"VISUAL": str(path)}

    return install
