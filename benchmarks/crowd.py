"""A home with thousands of sessions, and a workspace with 100,000 files."""

from collections.abc import Iterator

from scripted import Say, call

from benchmarks import logs
from benchmarks.harness import COST, Bench, Site, Table, require
from lowtide.store.spills import folder_name


def measure(bench: Bench) -> Iterator[Table]:
    homes = Table(
        "Many sessions",
        "Launch to exit. Each session has five steps and a stored result.",
        ("sessions", "command", *COST),
    )
    for count in (50, bench.size(5_000, 300)):
        with bench.site() as site:
            _add_sessions(site, count)
            site.turn()
            for command in (
                *("run Hello", "run --continue Hello", "sessions list", "sessions list -n 0"),
                *("stats", "doctor"),
            ):
                homes.add(count, f"`{command}`", *bench.cost(site, *command.split()))
            elsewhere = bench.cost(site, "stats", cwd=site.user_home)
            homes.add(count, "`stats`, in a folder with no session", *elsewhere)
    yield homes

    workspaces = Table(
        "Many files",
        "In the default sandbox. Start is launch to first request; a tool, reply to next request.",
        (
            "files",
            "start ms",
            "glob ms",
            "grep, one hit ms",
            "grep, all hit ms",
            "bash ms",
            "peak MB",
        ),
    )
    for count in (1_000, bench.size(100_000, 5_000)):
        with bench.site() as site:
            _add_files(site, count)
            workspaces.add(count, *bench.medians(lambda: _search(site), 3))
    yield workspaces


def _add_sessions(site: Site, count: int) -> None:
    for number in range(count):
        name = f"20260101-000000-{number:06x}"
        path = logs.store(site, name, 5, cwd=f"/projects/{number % 50}")
        (spills := site.home / "spill" / folder_name(name)).mkdir(parents=True)
        (spills / f"{number:012x}.txt").write_text("stored")
        path.with_name("spill-folders").write_text(f"{spills}\n")


def _add_files(site: Site, count: int) -> None:
    for number in range(count):
        folder = site.workspace / f"package_{number // 2_000}" / f"part_{number // 40}"
        if number % 40 == 0:
            folder.mkdir(parents=True)
        (folder / f"m{number}.py").write_text(f"def handler_{number}_(rows):\n    return rows\n")


def _search(site: Site) -> list[float]:
    asked = {
        "m0.py": call("glob", pattern="*.py"),
        "m777.py": call("grep", pattern="handler_777_"),
        "return rows": call("grep", pattern="return rows"),
        "package_0": call("bash", command="ls"),
    }
    run = site.turn([Say(calls=[made]) for made in asked.values()], sandbox=True)
    for expected, seen in zip(asked, run.requests[1:], strict=True):
        require(expected in site.server.result[seen], f"{expected} was not found")
    return [run.first_request, *site.server.gaps(run.requests), run.peak]
