"""Seeded session logs of any length, in lowtide's format and in Claude Code's."""

import json
import random
import time
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path

import msgspec

from benchmarks.harness import Site
from benchmarks.inputs import source
from lowtide.config.catalog import KNOWN
from lowtide.core import events
from lowtide.core.prices import Usage
from lowtide.core.tokens import message_tokens
from lowtide.insight.pricing import route_of

MODEL = "claude-sonnet-5-6"


class Step(msgspec.Struct):
    number: int
    time: float
    prompt: str | None
    folded: bool
    arguments: dict[str, str]
    result: str
    tokens: int
    usage: Usage


Format = Callable[[Step], Iterator[object]]


def steps(fold_every: int) -> Iterator[Step]:
    rng = random.Random(1)
    context = cached = 3_000
    for number in count():
        if folded := number % fold_every == 0 < number:
            context, cached = 5_000, 0
        result = source(rng)
        arguments = {"command": f"grep -n parse_{rng.randrange(97)} src/part_{number % 40}.py"}
        prompt = None if number % 20 else f"继续修复 src/part_{number % 40}.py 里的问题"
        usage, tokens = Usage(context, 60, cached, context - cached), len(result) // 3
        yield Step(number, 1.79e9 + 6 * number, prompt, folded, arguments, result, tokens, usage)
        context, cached = context + 60 + tokens, context


def ours(name: str = "bench", cwd: str = "/") -> Format:
    route, numbers, held = route_of(MODEL, KNOWN[MODEL].config), count(1), 0

    def said(step: Step) -> Iterator[events.Logged]:
        nonlocal held
        if not step.number:
            yield from (
                events.Header(1, name, cwd),
                events.Envelope("", [], 1_000, 2_000),
                route,
            )
        if step.folded:
            yield events.Checkpoint(through=0, replaces=held, tokens=2_000, reason="pressure")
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


def claude_code(model: str = MODEL) -> Format:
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


def store(site: Site, name: str, length: int, cwd: object = None, fold_every: int = 100) -> Path:
    """Put a session of lowtide's into the site's home."""
    said = ours(name, str(cwd or site.workspace))
    return write(site.home / "sessions" / name / "log.jsonl", said, length, fold_every)


def write(path: Path, said: Format, length: int, fold_every: int = 400) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for step in islice(steps(fold_every), length):
            file.writelines(msgspec.json.encode(record) + b"\n" for record in said(step))
    return path
