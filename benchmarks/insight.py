"""Time and peak memory of stats, doctor and replay, through the real command, launch included.

    python benchmarks/insight.py [--megabytes 200] [--runs 5]

The sessions are generated: 500 steps, and a large log, each in our format and in Claude Code's.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path

import msgspec

from lowtide.config.catalog import KNOWN
from lowtide.core import events
from lowtide.core.prices import Usage
from lowtide.core.tokens import message_tokens
from lowtide.insight.pricing import route_of

COMMAND = str(Path(sys.executable).with_name("lowtide"))
MODEL = "claude-sonnet-5-6"
FOLD_AT = 400_000


class Step(msgspec.Struct):
    number: int
    time: float
    prompt: str | None
    folded: bool
    arguments: dict[str, str]
    result: str
    tokens: int
    usage: Usage


def steps() -> Iterator[Step]:
    """Most results are short and a few are long; a step is about 4 kB."""
    rng = random.Random(1)
    lines = [f"    total_{n} = parse_{n % 97}(rows[{n}])  # 第 {n} 行\n" for n in range(3_000)]
    context = cached = 3_000
    for number in count():
        if folded := context > FOLD_AT:
            context, cached = 5_000, 0
        start, length = rng.randrange(2_000), min(600, int(rng.lognormvariate(3, 1.5)) + 1)
        result = "".join(lines[start : start + length])
        arguments = {"command": f"grep -n parse_{rng.randrange(97)} src/part_{number % 40}.py"}
        prompt = None if number % 20 else f"继续修复 src/part_{number % 40}.py 里的问题"
        usage, tokens = Usage(context, 60, cached, context - cached), 18 * length
        yield Step(number, 1.79e9 + 6 * number, prompt, folded, arguments, result, tokens, usage)
        context, cached = context + 60 + tokens, context


def ours() -> Callable[[Step], Iterator[object]]:
    route, numbers, held = route_of(MODEL, KNOWN[MODEL].config), count(1), 0

    def said(step: Step) -> Iterator[events.Logged]:
        nonlocal held
        if not step.number:
            yield from (
                events.Header(1, "bench", "/"),
                events.Envelope("", [], 1_000, 2_000),
                route,
            )
        if step.folded:
            yield events.Checkpoint(held, 0, "", events.Ledger(), "", "", "", 2_000, "pressure")
            held = 1
        if step.prompt:
            yield events.User(step.prompt, message_tokens(step.prompt))
        call = events.Call(f"c{step.number}", "bash", json.dumps(step.arguments))
        yield events.Reply("Looking.", calls=[call], model=MODEL, usage=step.usage, tokens=60)
        yield events.Result(call.id, "bash", step.result, step.tokens, seconds=1)
        held += 2 + bool(step.prompt)

    return lambda step: (
        msgspec.structs.replace(event, seq=next(numbers), time=step.time) for event in said(step)
    )


def claude_code(model: str) -> Callable[[Step], Iterator[object]]:
    def said(step: Step) -> Iterator[object]:
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(step.time))
        line, call = {"type": "user", "sessionId": "bench", "timestamp": stamp}, f"c{step.number}"
        if step.folded:
            yield line | {"isCompactSummary": True, "message": {"content": "So far…"}}
        if step.prompt:
            yield line | {"message": {"content": step.prompt}}
        usage = {
            "input_tokens": 0,
            "output_tokens": step.usage.output,
            "cache_read_input_tokens": step.usage.cache_read,
            "cache_creation_input_tokens": step.usage.cache_write,
        }
        use = {"type": "tool_use", "id": call, "name": "Bash", "input": step.arguments}
        for block in ({"type": "text", "text": "Looking."}, use):
            message = {"id": f"m{step.number}", "model": model, "content": [block], "usage": usage}
            yield line | {"type": "assistant", "message": message}
        result = {"type": "tool_result", "tool_use_id": call, "content": step.result}
        yield line | {"message": {"content": [result]}}

    return said


def write(
    path: Path, said: Callable[[Step], Iterator[object]], most: int | None, size: float
) -> int:
    with path.open("wb") as file:
        for step in islice(steps(), most):
            file.writelines(msgspec.json.encode(record) + b"\n" for record in said(step))
            if file.tell() >= size:
                break
    return step.number + 1


def measure(arguments: list[str], home: str) -> tuple[float, float, float]:
    """Seconds by the clock, seconds of CPU, and peak megabytes."""
    started, environment = time.perf_counter(), os.environ | {"LOWTIDE_HOME": home}
    process = subprocess.Popen([COMMAND, *arguments], stdout=subprocess.DEVNULL, env=environment)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(f"lowtide {' '.join(arguments)} failed")
    peak = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return time.perf_counter() - started, used.ru_utime + used.ru_stime, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--runs", type=int, default=5, help="of each small case; the median counts")
    given = parser.parse_args()
    large = given.megabytes * 1e6
    cases = (
        ("lowtide", ours(), 500, ("stats", "stats --html", "doctor", "replay", "replay --suggest")),
        ("Claude Code", claude_code(MODEL), 500, ("stats", "replay")),
        ("the same, uncatalogued", claude_code("claude-opus-4-5"), 500, ("stats",)),
        ("lowtide", ours(), None, ("stats", "stats --json")),
        ("Claude Code", claude_code(MODEL), None, ("stats", "doctor")),
    )
    print(f"{'log':23}{'steps':>7}{'MB':>7}  {'command':17}{'wall s':>7}{'CPU s':>7}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as home:
        path = Path(home, "log.jsonl")
        for name, said, most, commands in cases:
            written = write(path, said, most, float("inf") if most else large)
            about = f"{name:23}{written:7,}{path.stat().st_size / 1e6:7.1f}"
            for command in commands:
                arguments = [*command.split(), str(path)]
                runs = [measure(arguments, home) for _ in range(given.runs if most else 1)]
                wall, cpu, peak = map(statistics.median, zip(*runs, strict=True))
                print(f"{about}  {command:17}{wall:7.2f}{cpu:7.2f}{peak:9.0f}", flush=True)


if __name__ == "__main__":
    main()
