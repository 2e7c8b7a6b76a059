"""The Agent Client Protocol, driven as an editor drives it."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE
from typing import Any

from benchmarks import inputs
from benchmarks.harness import PROMPT, Bench, Failed, Run, Site, Table, percentiles, require


def measure(bench: Bench) -> Iterator[Table]:
    table = Table(
        "ACP",
        "Ready is launch to a new session. Load is launch to the same session, replayed.",
        (
            "steps",
            "harness",
            "ready ms",
            "step p50 ms",
            "step p99 ms",
            "CPU s",
            "peak MB",
            "load ms",
        ),
    )
    for steps in (20, bench.size(200, 40)):
        for kind in bench.harnesses:
            with bench.site(kind) as site:
                table.add(steps, kind.name, *_session(site, steps))
    yield table


def _session(site: Site, steps: int) -> list[float | None]:
    where = {"cwd": str(site.workspace), "mcpServers": []}
    with _editor(site) as (run, _):  # the first launch in a home may set it up
        _ask(run, "session/new", **where)
    site.server.script(*inputs.session(site.workspace, steps))
    with _editor(site) as (run, can_load):
        session = _ask(run, "session/new", **where)["sessionId"]
        ready = time.time()
        _ask(run, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": PROMPT}])
    require(len(run.requests) > steps, f"{site.name} did not take every step")
    figures = [run.until(ready), *percentiles(site.server.gaps(run.requests)), run.cpu, run.peak]
    if not can_load:
        return [*figures, None]
    with _editor(site) as (run, _):
        _ask(run, "session/load", sessionId=session, **where)
        loaded = time.time()
    return [*figures, run.until(loaded)]


@contextmanager
def _editor(site: Site) -> Iterator[tuple[Run, bool]]:
    """An initialised agent, and whether it can load a session."""
    command, options = site.agent_command("acp")
    with site.launch(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, **options) as run:
        able = _ask(run, "initialize", protocolVersion=1, clientCapabilities={})
        yield run, able["agentCapabilities"].get("loadSession", False)
        run.process.communicate(timeout=60)


def _ask(run: Run, method: str, **params: object) -> Any:
    asked = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
    run.process.stdin.write(json.dumps(asked).encode() + b"\n")
    run.process.stdin.flush()
    for message in map(json.loads, run.process.stdout):
        if "id" in message:
            require("result" in message, f"{method} got {message}")
            return message["result"]
    raise Failed(f"the agent ended during {method}")
