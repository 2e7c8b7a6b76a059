"""A command that prints far more than a context holds, and finding one line of it again."""

from collections.abc import Iterator

from scripted import Say, call

from benchmarks.harness import COST, Bench, Site, Table, require

_LINE = "tests/test_charts.py::test_depth_is_plotted PASSED 通过"
_LAST = "the-last-line-of-all"


def measure(bench: Bench) -> Iterator[Table]:
    table = Table(
        "Large tool output",
        "One turn with one command. It is kept whole if the harness leaves a file of its size.",
        ("output MB", "command", *COST, "kept whole"),
    )
    for megabytes in (1, 80, *bench.size([1000], [])):
        command = f"yes '{_LINE}' | head -c {megabytes}000000; echo {_LAST[:4]}''{_LAST[4:]}"
        step = Say(calls=[call("bash", command=command, description="Run the tests")])
        for kind in bench.harnesses if megabytes <= 80 else [Site]:
            with bench.site(kind) as site:
                site.turn()
                run = site.turn([step])
                require(_LAST in site.server.result[run.requests[-1]], "the output had no end")
                sizes = (path.lstat().st_size for path in site.folder.rglob("*"))
                whole = any(0 <= size - megabytes * 10**6 < 1000 for size in sizes)
                table.add(megabytes, f"{kind.name}: the turn", *run.cost, "yes" if whole else "no")
                if kind is Site:
                    require(whole, "the output was not stored whole")
                    found = site.measure("sessions", "show", "--grep", _LAST)
                    require(b"bash result" in found.output, "the last line was not found")
                    table.add(megabytes, "lowtide: recall its last line", *found.cost, None)
    yield table
