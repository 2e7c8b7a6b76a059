"""200 kill -9s of `lowtide run`, each followed by a resume. The tests have the short form."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from driver import Lowtide
from scripted import Server
from session.test_kill import MOMENTS, Killer

from benchmarks.harness import Bench, Table, require

_FAULTS = ("step lost", "invalid request", "spill cut short", "resumed wrongly", "child left")
_ROUNDS = 2  # kills at each moment in one session


def measure(bench: Bench) -> Iterator[Table]:
    sessions = bench.size(20, 2)
    with ThreadPoolExecutor(2) as pool:
        counts = sum(pool.map(_session, range(sessions)), Counter[str]())
    table = Table(
        "kill -9",
        f"Seeded moments, equally many during {', '.join(MOMENTS)}; about half in the sandbox. "
        "A prompt, call or result is acknowledged once a request has held it.",
        ("kills", "acknowledged", *_FAULTS),
    )
    kills = sessions * _ROUNDS * len(MOMENTS)
    table.add(kills, counts["acknowledged"], *(counts[fault] for fault in _FAULTS))
    yield table
    require(not any(counts[fault] for fault in _FAULTS), "a kill did damage")


def _session(seed: int) -> Counter[str]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, Server() as server:
        lowtide = Lowtide(server, Path(folder))
        try:
            killer = Killer(lowtide, seed)
            for moment in [*MOMENTS] * _ROUNDS:
                killer.kill_and_resume(moment)
        finally:
            lowtide.stop()
    return killer.faults + Counter(acknowledged=len(killer.acknowledged))
