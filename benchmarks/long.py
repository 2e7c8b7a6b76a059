"""One session of 20,000 steps: whether its end is as quick and as small as its start."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

from scripted import Seen

from benchmarks import inputs
from benchmarks.harness import Bench, Run, Site, Table, percentiles
from lowtide.context.recall import text_of
from lowtide.core.events import Checkpoint, Reply, Result
from lowtide.store import log

_OPENING = 100  # steps before the first resume is timed
Row = Sequence[object]


def measure(bench: Bench) -> Iterator[Table]:
    steps = bench.size(20_000, 1_000)
    pace = Table(
        f"{steps:,} steps in one session",
        f"A 1M window. After {_OPENING} steps the session is resumed, and one process takes the "
        "rest. Step figures and memory are those of the first and the last tenth of its requests. "
        "The two sessions run at the same time.",
        (
            *("planner", "when", "resume ms", "tokens p50"),
            *("step p50 ms", "step p99 ms", "CPU ms a step", "peak MB"),
        ),
    )
    totals = Table(
        "The same sessions in all",
        "Content is the text of every reply, call and result.",
        ("planner", "compactions", "CPU s", "peak MB", "content MB", "log MB"),
    )
    with ProcessPoolExecutor(2) as pool:
        for job in [pool.submit(_session, bench, steps, planner) for planner in ("on", "off")]:
            *ends, whole = job.result()
            pace.rows += ends
            totals.add(*whole)
    yield from (pace, totals)


def _session(bench: Bench, steps: int, planner: str) -> tuple[Row, Row, Row]:
    with bench.site(skim=True) as site:
        site.configure({"context-planner": False} if planner == "off" else {})
        script = inputs.session(site.workspace, steps)
        site.turn(script[:_OPENING])
        early = bench.first_request(site, resume=True)
        run = site.turn(script[_OPENING:], resume=True)
        late, tenth = bench.first_request(site, resume=True), len(run.requests) // 10
        folds = content = 0
        for event in log.read(site.log):
            folds += isinstance(event, Checkpoint)
            if isinstance(event, Reply | Result):
                content += len((text_of(event) or "").encode())
        return (
            (planner, "start", early, *_pace(site, run, run.requests[:tenth])),
            (planner, "end", late, *_pace(site, run, run.requests[-tenth:])),
            (planner, folds, run.cpu, run.peak, content / 1e6, site.log.stat().st_size / 1e6),
        )


def _pace(site: Site, run: Run, part: list[Seen]) -> Row:
    samples = [sample for sample in run.samples if part[0].time <= sample[0] <= part[-1].time]
    tokens = round(percentiles(seen.tokens for seen in part)[0])
    cpu = peak = None
    if len(samples) > 1:
        times, resident, used = zip(*samples, strict=True)
        sampled = sum(times[0] <= seen.time <= times[-1] for seen in part)
        cpu, peak = (used[-1] - used[0]) * 1e3 / max(1, sampled), max(resident)
    return tokens, *percentiles(site.server.gaps(part)), cpu, peak
