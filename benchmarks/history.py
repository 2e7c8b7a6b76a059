"""A session with a long past: resuming it, after a kill too, and recalling from it."""

from collections.abc import Iterator

from scripted import Say, call

from benchmarks import inputs, logs
from benchmarks.harness import FULL_ACCESS, Bench, Run, Site, Table, require

_FOLD_EVERY = 100  # steps


def measure(bench: Bench) -> Iterator[Table]:
    resuming = Table(
        "Resuming a long history",
        "Launch to first request. The kill comes 40 steps into a turn.",
        ("events", "compactions", "log MB", "resumed", "ms", "peak MB"),
    )
    recalling = Table(
        "Recall",
        "One call of the tool, from the reply to the next request.",
        ("events", "asked for", "ms"),
    )
    for steps in (500, bench.size(50_000, 2_000)):
        with bench.site() as site:
            path = logs.store(site, "old", steps + 1, fold_every=_FOLD_EVERY)
            events = len(path.read_bytes().splitlines())
            about = (events, steps // _FOLD_EVERY, path.stat().st_size / 1e6)
            resuming.add(*about, "from the log alone", *_figures(site.turn(resume=True)))
            for how, trial in (("after an exit", _after_exit), ("after kill -9", _after_kill)):
                resuming.add(*about, how, *bench.medians(lambda: trial(site), 3))  # noqa: B023
            for what, asked, expected in (
                ("a phrase", {"query": "part_20.py 里的问题"}, "id="),
                ("a word on most lines", {"query": "rows"}, "id="),
                ("a word that is nowhere", {"query": "zebra"}, "Nothing"),
                ("an event by id", {"id": 4}, "继续修复"),
                ("the stored results", {}, "No result"),
            ):
                requests = site.turn([Say(calls=[call("recall", **asked)])], resume=True).requests
                answer = site.server.result[requests[-1]]
                require(answer.startswith(expected), f"recall answered {answer[:200]}")
                recalling.add(events, what, site.server.gaps(requests)[0])
    yield from (resuming, recalling)


def _figures(run: Run) -> tuple[float, float]:
    return run.first_request, run.peak


def _after_exit(site: Site) -> tuple[float, float]:
    return _figures(site.turn(resume=True))


def _after_kill(site: Site) -> tuple[float, float]:
    steps = inputs.session(site.workspace, 40, seed=len(site.server.requests))
    site.server.script(*steps, Say(calls=[call("bash", command="kill -9 $PPID")]))
    site.measure("run", "--continue", *FULL_ACCESS, "Go on.", status=-9)
    return _after_exit(site)
