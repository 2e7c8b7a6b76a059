"""The interactive prompt, on a pseudo-terminal."""

import os
import select
import termios
import time
from collections.abc import Iterator

from benchmarks import inputs, logs
from benchmarks.harness import Bench, Site, Table, percentiles, require

_TYPED = "潮汐表基准线"  # nothing else on the screen has these
_LAST = "That-is-all"


def measure(bench: Bench) -> Iterator[Table]:
    table = Table(
        "Interactive prompt",
        "Ready is launch to the status line. A key is timed to its echo, and Enter to the request.",
        (
            *("history", "steps", "ready ms", "key ms", "Enter ms"),
            *("step p50 ms", "step p99 ms", "CPU s", "peak MB"),
        ),
    )
    for history, steps in ((0, 20), (bench.size(5_000, 500), bench.size(200, 40))):
        with bench.site() as site:
            if history:
                logs.store(site, "old", history + 1)
            site.turn(resume=bool(history))
            figures = bench.medians(lambda: _converse(site, steps, bool(history)), 3)  # noqa: B023
            table.add(f"{history:,} steps" if history else "none", steps, *figures)
    yield table


def _converse(site: Site, steps: int, resume: bool) -> list[float]:
    seed = len(site.server.requests)
    site.server.script(*inputs.session(site.workspace, steps, seed), f"{_LAST}-{seed}")
    screen, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    command, _ = site.agent_command("chat")
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    try:
        with site.launch(*command, *["--continue"] * resume, **streams) as run:
            ready, keys = _until_shown(screen, "full-access"), []
            for key in _TYPED:
                time.sleep(0.05)
                pressed = _press(screen, key)
                keys.append((_until_shown(screen, key) - pressed) * 1e3)
            entered = _press(screen, "\r")
            _until_shown(screen, f"{_LAST}-{seed}")
            _press(screen, "/exit\r")
            _until_shown(screen, "To go on")
    finally:
        os.close(screen)
        os.close(theirs)
    sent, gaps = (run.requests[0].time - entered) * 1e3, site.server.gaps(run.requests)
    return [run.until(ready), percentiles(keys)[0], sent, *percentiles(gaps), run.cpu, run.peak]


def _press(screen: int, keys: str) -> float:
    now = time.time()
    os.write(screen, keys.encode())
    return now


def _until_shown(screen: int, text: str) -> float:
    shown = b""
    while text.encode() not in shown:
        require(select.select([screen], [], [], 30)[0], f"{text} never came; the end: {shown!r}")
        shown = shown[-200:] + (new := os.read(screen, 1 << 16))
        if b"\x1b[6n" in new:  # where is the cursor?
            os.write(screen, b"\x1b[1;1R")
    return time.time()
