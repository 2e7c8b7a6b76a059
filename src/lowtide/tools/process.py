"""Child processes whose output streams to us, and which never outlive us."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

Ending = int | Literal["timeout", "full"]  # an exit status, or why we stopped it
Sink = Callable[[bytes], bool]  # returns False when it wants no more

_CHUNK = 1 << 16
_SHORTEST_WAIT = 0.01
_LARGEST_PIPE = 1 << 20
# Each line names the live groups. Its input ends when we do, even by kill -9.
_REAPER = 'while read -r line; do live=$line; done; [ -z "$live" ] || kill -s KILL -- $live'
# A program starts only once the reaper knows of it. If we die first, the gate's input ends.
_GATE = ("/bin/sh", "-c", 'read -r _ && exec "$@" </dev/null', "sh")
_groups: set[int] = set()


class Launch(Struct, frozen=True):
    """A program to run. It can read `handed` from the descriptor that replaces `FD` in `argv`."""

    argv: Sequence[str]
    cwd: str | Path
    environment: Mapping[str, str]
    handed: bytes = b""


FD = "\0fd"


async def run(
    launch: Launch,
    sink: Sink,
    seconds: float | None = None,
    *,
    excused: Callable[[], float] | None = None,
) -> Ending:
    """Run to the end, with stdout and stderr going to `sink`, then kill what it left behind.

    `excused` gives the time so far that does not count against `seconds`.
    """
    loop = asyncio.get_running_loop()
    ours, theirs = os.pipe()
    gate, opener = os.pipe()
    try:
        child = await _spawn(launch, gate, theirs)
    except BaseException:
        os.close(ours)
        os.close(opener)
        raise
    os.set_blocking(ours, False)
    stopped: list[Ending] = []
    timer: asyncio.TimerHandle | None

    def stop(why: Ending) -> None:
        stopped.append(why)
        _kill(child.pid)

    def pump() -> bool:
        try:
            data = os.read(ours, _CHUNK)
        except BlockingIOError:
            return False
        if data and sink(data):
            return True
        loop.remove_reader(ours)
        if data:
            stop("full")
        return False

    def expire(deadline: float) -> None:
        nonlocal timer
        if (left := deadline + (excused() if excused else 0) - loop.time()) > 0:
            timer = loop.call_later(max(left, _SHORTEST_WAIT), expire, deadline)
        else:
            stop("timeout")

    loop.add_reader(ours, pump)
    timer = loop.call_later(seconds, expire, loop.time() + seconds) if seconds else None
    try:
        _groups.add(child.pid)
        _tell_reaper()
        with suppress(BrokenPipeError):
            os.write(opener, b"\n")
        status = await child.wait()
        # Not until the pipe closes: a daemon may hold it open, and write to it, for ever.
        for _ in range(_LARGEST_PIPE // _CHUNK):
            if "full" in stopped or not pump():
                break
    finally:
        if timer:
            timer.cancel()
        loop.remove_reader(ours)
        os.close(ours)
        os.close(opener)
        _kill(child.pid)
        _groups.discard(child.pid)
        _tell_reaper()
        await child.wait()
    return stopped[0] if stopped else status if status >= 0 else 128 - status


async def collect(launch: Launch, most: int, seconds: float) -> tuple[bytes, Ending]:
    """Run until the output passes `most` bytes, and return it."""
    output = bytearray()

    def take(data: bytes) -> bool:
        output.extend(data)
        return len(output) <= most

    ending = await run(launch, take, seconds)
    return bytes(output), ending


async def _spawn(launch: Launch, gate: int, output: int) -> asyncio.subprocess.Process:
    argv, passed = launch.argv, []
    try:
        if launch.handed:
            source, feed = os.pipe()
            passed.append(source)
            os.write(feed, launch.handed)
            os.close(feed)
            argv = [str(source) if word == FD else word for word in argv]
        return await asyncio.create_subprocess_exec(
            *_GATE,
            *argv,
            stdin=gate,
            stdout=output,
            stderr=output,
            cwd=launch.cwd,
            env=launch.environment,
            pass_fds=passed,
            start_new_session=True,
        )
    finally:
        for descriptor in (gate, output, *passed):
            os.close(descriptor)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def _tell_reaper() -> None:
    line = " ".join(f"-{group}" for group in tuple(_groups))
    try:
        os.write(_reaper(), f"{line}\n".encode())
    except BrokenPipeError:  # someone killed it; the next command starts another
        _reaper.cache_clear()


@cache
def _reaper() -> int:
    source, feed = os.pipe()
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    actions = [(os.POSIX_SPAWN_DUP2, source, 0), *quiet]
    os.posix_spawn("/bin/sh", ["sh", "-c", _REAPER], {}, file_actions=actions, setpgroup=0)
    os.close(source)
    return feed
