"""`lowtide run`, and DSH's headless profile, on the same scripted sessions."""

from collections.abc import Iterator

from benchmarks import inputs
from benchmarks.harness import Bench, Site, Table, percentiles, require


def measure(bench: Bench) -> Iterator[Table]:
    table = Table(
        "Headless runs",
        "Start and resume are launch to first request. A step is one reply to the next request, "
        "tool included. CPU and memory are those of the turn that takes the steps.",
        (
            *("session", "harness", "start ms", "resume ms"),
            *("step p50 ms", "step p99 ms", "CPU s", "peak MB"),
        ),
    )
    large = bench.size(300, 40)
    for steps, sandbox in ((20, False), (large, False), (bench.size(100, 20), True)):
        label = f"{steps} steps, {'default sandbox' if sandbox else 'full access'}"
        figures = []
        for kind in bench.harnesses:
            with bench.site(kind) as site:
                figures.append(_session(bench, site, steps, sandbox))
            table.add(label, kind.name, *figures[-1])
        if bench.dsh:
            ratios = (f"{theirs / ours:.1f}x" for ours, theirs in zip(*figures, strict=True))
            table.add(label, "DSH ÷ lowtide", *ratios)
    yield table


def _session(bench: Bench, site: Site, steps: int, sandbox: bool) -> list[float]:
    site.turn(sandbox=sandbox)  # the first launch in a home may set it up
    start = bench.first_request(site, sandbox=sandbox)
    run = site.turn(script := inputs.session(site.workspace, steps), sandbox=sandbox)
    answers = [site.server.result[seen] for seen in run.requests[1:] if not seen.compaction]
    for step, answer in zip(script, answers, strict=True):
        require(inputs.was_done(site.workspace, step, answer), f"{site.name}: {answer[:300]}")
    resume = bench.first_request(site, resume=True, sandbox=sandbox)
    return [start, resume, *percentiles(site.server.gaps(run.requests)), run.cpu, run.peak]
