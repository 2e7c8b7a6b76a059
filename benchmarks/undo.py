"""What snapshots cost in a very large workspace, beside the same turns with undo turned off."""

import time
from collections.abc import Iterator
from statistics import median

from scripted import Say, call

from benchmarks.harness import Bench, Site, Table, require

_STEPS = 30


def measure(bench: Bench) -> Iterator[Table]:
    files = bench.size(100_000, 2_000)
    table = Table(
        f"Undo in a workspace of {files:,} files",
        f"Files of 1 KB, 20 to a folder. A turn is {_STEPS} steps that each add a file."
        " The model answers at once, so a first command waits for the whole snapshot.",
        ("turn", "first request ms", "first step ms", "step p50 ms", "turn's end ms", "peak MB"),
    )
    with bench.site() as site:
        _fill(site, files)
        for label, tool, enabled in (
            ("edits, undo off", "write", False),
            ("edits", "write", True),
            ("commands, undo off", "bash", False),
            ("commands, the workspace's first snapshot", "bash", True),
            ("commands, later", "bash", True),
        ):
            site.configure({"undo": {} if enabled else False})
            mark = len(table.rows)
            run = site.turn([_step(tool, f"new-{mark}-{n}") for n in range(_STEPS)])
            first, *rest = site.server.gaps(run.requests)
            ending = run.seconds * 1e3 - run.until(site.server.answered[run.requests[-1]])
            table.add(label, run.first_request, first, median(rest), ending, run.peak)
        undone = site.measure("run", "--continue", "/undo")
        require(not [*site.workspace.glob(f"new-{mark}-*")], "/undo left the turn's files")
        table.add("/undo, from launch to exit", None, None, None, undone.seconds * 1e3, undone.peak)
    yield table


def _fill(site: Site, files: int) -> None:
    (site.workspace / ".gitignore").write_text("build/\n")
    for number in range(files):
        folder = site.workspace / f"p{number // 1000}" / f"m{number // 20}"
        if number % 20 == 0:
            folder.mkdir(parents=True)
        (folder / f"f{number}.py").write_text(f"value_{number} = {number**3}\n".ljust(40) * 25)
    time.sleep(0.1)  # a file written this instant would be read by the next snapshot too


def _step(tool: str, name: str) -> Say:
    if tool == "bash":
        return Say(calls=[call("bash", command=f"echo 1 > {name}")])
    return Say(calls=[call("write", file_path=name, content="1\n")])
