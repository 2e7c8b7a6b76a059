"""`python meter.py REPORT COMMAND...` runs a command and writes what its process tree used.

It is a process of its own for two reasons: sampling must not hold up the scripted model's
threads, and on Linux a child starts with its parent's peak memory as its own.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread

import psutil

_EVERY = 0.05  # seconds


def _sample(root: psutil.Process, samples: list[tuple[float, float, float]]) -> None:
    known = {root}
    with suppress(psutil.Error):
        while True:
            time.sleep(_EVERY)
            tree, resident = {root, *root.children(recursive=True)}, 0
            # A process seen for the first time may be a fork, which shares its parent's pages.
            for process in tree & known:
                with suppress(psutil.Error):
                    resident += process.memory_info().rss
            samples.append((time.time(), resident / 1e6, sum(root.cpu_times()[:4])))
            known = tree


def main(report: str, *command: str) -> None:
    samples: list[tuple[float, float, float]] = []
    started = time.time()
    pid = os.posix_spawn(command[0], command, os.environ, setsigdef=[signal.SIGPIPE])
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(pid, number))
    Thread(target=_sample, args=(psutil.Process(pid), samples), daemon=True).start()
    _, status, used = os.wait4(pid, 0)
    seconds = time.time() - started
    largest = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    measured = {
        "status": os.waitstatus_to_exitcode(status),
        "started": started,
        "seconds": seconds,
        "cpu": used.ru_utime + used.ru_stime,
        "peak": max([largest, *(resident for _, resident, _ in samples)]),
        "samples": samples,
    }
    Path(report).write_text(json.dumps(measured))


if __name__ == "__main__":
    main(*sys.argv[1:])
