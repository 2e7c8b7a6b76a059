"""What every benchmark shares: a timed model, a scratch place, measured commands, and tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

from driver import COMMAND, Lowtide
from scripted import Seen, Server

T = TypeVar("T")
Options = dict[str, Any]
PROMPT = "Carry on with the parser. 请继续。"
WINDOW = 1_000_000
FULL_ACCESS = ("--permission-mode", "full-access")
COST = ("wall ms", "CPU ms", "peak MB")
_CHECKED_EVERY = 250


class Model(Server):
    """The scripted server, noting when it had each request whole and when it began to answer.

    Checking a long request takes far longer than making it. With `skim`, one in 250 is checked,
    and four bytes of a body count as a token.
    """

    def __init__(self, window: int = WINDOW, *, skim: bool = False) -> None:
        super().__init__(window, keep=False)
        self.skim = skim
        self.answered: dict[Seen, float] = {}
        self.result: dict[Seen, str] = {}  # the latest tool result in each checked request

    def receive(self, seen: Seen, data: bytes) -> object:
        seen.time, before = time.time(), self.requests[-1].tokens if self.requests else 0
        if self.skim and len(self.requests) % _CHECKED_EVERY and not seen.compaction:
            seen.body = {"stream": True, "stream_options": {"include_usage": True}}
            self.requests.append(seen)
            step = self._script.popleft() if self._script else self.fallback
        else:
            step = super().receive(seen, data)
            results = (each.text for each in reversed(seen.messages) if each.role == "tool")
            self.result[seen] = next(results, "")
        if self.skim:
            seen.tokens = seen.size // 4
            seen.cached = before if before <= seen.tokens else 0
        self.answered[seen] = time.time()
        return step

    def gaps(self, requests: Sequence[Seen]) -> list[float]:
        """Milliseconds from each answer to the next request: all of the harness's own time."""
        return [(new.time - self.answered[old]) * 1e3 for old, new in pairwise(requests)]


@dataclass
class Run:
    """A command from launch to exit. `cpu` and the megabytes cover its whole process tree."""

    process: subprocess.Popen[bytes]
    status: int = 0
    started: float = 0.0
    seconds: float = 0.0
    cpu: float = 0.0
    peak: float = 0.0
    samples: list[tuple[float, float, float]] = field(default_factory=list)  # time, MB, CPU s
    requests: list[Seen] = field(default_factory=list)
    output: bytes = b""

    def until(self, moment: float) -> float:
        """Milliseconds from the launch."""
        return (moment - self.started) * 1e3

    @property
    def first_request(self) -> float:
        return self.until(self.requests[0].time)

    @property
    def cost(self) -> tuple[float, float, float]:
        """The columns of `COST`."""
        return self.seconds * 1e3, self.cpu * 1e3, self.peak


class Site(Lowtide):
    """A scratch home and workspace whose commands are measured."""

    name = "lowtide"

    def environment(self) -> dict[str, str]:
        """Little is inherited, so that no key, proxy or real session of the user's is found."""
        kept = ("PATH", "LANG", "PYTHONPATH", "PYTHONPYCACHEPREFIX")
        (temporary := self.folder / "tmp").mkdir(exist_ok=True)
        folders = {"HOME": self.user_home, "LOWTIDE_HOME": self.home, "TMPDIR": temporary}
        own = {name: str(folder) for name, folder in folders.items()} | {"TERM": "xterm"}
        return {name: os.environ[name] for name in kept if name in os.environ} | own

    @contextmanager
    def launch(self, *arguments: object, program: str = COMMAND, **popen: Any) -> Iterator[Run]:
        """Start a command. Its figures are there once the block has ended, which stops it."""
        report, earlier = self.folder / "used.json", len(self.server.requests)
        report.unlink(missing_ok=True)
        meter = [sys.executable, "-P", Path(__file__).with_name("meter.py"), report]
        command = [*map(str, [*meter, program, *arguments])]
        given = {"stdin": subprocess.DEVNULL, "cwd": self.workspace, "env": self.environment()}
        with subprocess.Popen(command, **given | popen) as process:
            try:
                yield (run := Run(process))
            finally:
                process.terminate()
        vars(run).update(json.loads(report.read_text()), requests=self.server.requests[earlier:])
        require(not self.server.violations, f"invalid requests: {self.server.violations[:1]}")

    def measure(self, *arguments: object, status: int = 0, **options: Any) -> Run:
        """Run a command to its end."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with self.launch(*arguments, **pipes | options) as run:
            run.output, errors = run.process.communicate(timeout=900)
        require(run.status == status, f"{arguments} ended with {run.status}: {errors[-600:]!r}")
        return run

    def turn(
        self, steps: Sequence[object] = (), *, resume: bool = False, sandbox: bool = False
    ) -> Run:
        """One headless turn, in which the model takes `steps` and then ends."""
        self.server.script(*steps)
        command, options = self.agent_command("run", sandbox=sandbox)
        run = self.measure(*command, *(self._resuming() if resume else ()), PROMPT, **options)
        made = sum(not seen.compaction and seen.status == 200 for seen in run.requests)
        require(made == len(steps) + 1, f"{self.name} took {made} of {len(steps) + 1} steps")
        return run

    def agent_command(self, name: str, *, sandbox: bool = False) -> tuple[list[object], Options]:
        """The arguments and launch options of `run`, `acp` or another way to start an agent."""
        return [name, *(() if sandbox else FULL_ACCESS)], {}

    def _resuming(self) -> list[str]:
        return ["--continue"]


class DshSite(Site):
    """The same turns through DSH, with all that reports home or asks for a title switched off."""

    name = "DSH"
    program = "dsh"
    _OFF = (
        *("session-telemetry-otel", "plugin-package-inventory-deepseek"),
        *("session-log-deepseek", "session-title-llm"),
    )

    def agent_command(self, name: str, *, sandbox: bool = False) -> tuple[list[object], Options]:
        ours = self.server.model()["config"]
        limits = {"contextWindow": ours["contextWindow"], "maxTokens": ours["maxOutputTokens"]}
        route = {"id": "llm-deepseek", "config": {"models": [{"id": "deepseek-flash", **limits}]}}
        patch = self.folder / "dsh.yml"
        patch.write_text(json.dumps([route, *({"id": row, "disabled": True} for row in self._OFF)]))
        environment = self.environment() | {
            "DEEPSEEK_API_KEY": ours["apiKey"],
            "DEEPSEEK_BASE_URL": self.server.url,
            "DSH_HOME": str(self.home),
            "DSH_PERMISSION_MODE": "workspace-write" if sandbox else "danger-full-access",
            "DSH_TELEMETRY_DISABLED": "1",
        }
        arguments = ["--profile", "headless" if name == "run" else name, "--patch", patch]
        return arguments, {"program": self.program, "env": environment}

    def _resuming(self) -> list[str]:
        latest = max(self.home.glob("sessions/*/session-*"), key=os.path.getmtime)
        return ["--session-id", latest.name]


@dataclass
class Bench:
    """What a benchmark's `measure` is given."""

    quick: bool
    dsh: str | None

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    @property
    def harnesses(self) -> list[type[Site]]:
        return [Site, DshSite] if self.dsh else [Site]

    def medians(self, trial: Callable[[], Iterable[float]], runs: int = 5) -> list[float]:
        """The median of each figure that `trial` returns."""
        trials = [trial() for _ in range(1 if self.quick else runs)]
        return [*map(median, zip(*trials, strict=True))]

    def cost(self, site: Site, *arguments: object, runs: int = 3, **options: Any) -> list[float]:
        """The columns of `COST` for a command."""
        return self.medians(lambda: site.measure(*arguments, **options).cost, runs)

    def first_request(self, site: Site, **turn: bool) -> float:
        """Milliseconds from the launch of a turn."""
        return self.medians(lambda: [site.turn(**turn).first_request], 3)[0]

    @contextmanager
    def site(self, kind: type[Site] = Site, **model: Any) -> Iterator[Site]:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder, Model(**model) as server:
            site = kind(server, Path(folder).resolve())
            if isinstance(site, DshSite) and self.dsh:
                site.program = self.dsh
            yield site


@dataclass
class Table:
    title: str
    note: str
    columns: Sequence[str]
    rows: list[Sequence[object]] = field(default_factory=list)

    def add(self, *cells: object) -> None:
        self.rows.append(cells)

    def __str__(self) -> str:
        rules = ["---" if isinstance(cell, str) else "--:" for cell in self.rows[0]]
        lines = (f"| {' | '.join(map(_cell, row))} |" for row in (self.columns, rules, *self.rows))
        return "\n".join([f"## {self.title}", "", self.note, "", *lines, ""])


class Failed(Exception):
    """The work was not done, so its time would mean nothing."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def percentiles(values: Iterable[float]) -> tuple[float, float]:
    """p50 and p99."""
    ranked = sorted(values)
    return median(ranked), ranked[len(ranked) * 99 // 100]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.{0 if value >= 20 else 1 if value >= 1 else 2}f}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)
