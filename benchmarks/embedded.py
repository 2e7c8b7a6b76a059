"""The embedded engine: its speed, for the suite, and its bill against the agent's.

    python -m benchmarks.embedded [--window N] TRACE...

A trace has one OpenAI-style chat message a line. Both sides get the same prompts, replies, results,
system prompt and tools, and the scripted server's own counts make the bill. A replay measures cost,
not task success.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from random import Random
from typing import Any
from unittest import mock

import httpx2
from scripted import SUMMARY, Say, Server, ToolCall

import lowtide
from benchmarks.harness import WINDOW, Bench, Table, percentiles, require
from benchmarks.inputs import source
from lowtide.agent.fold_hooks import AgentFoldHooks
from lowtide.context.compaction.hooks import FoldHooks
from lowtide.core.prices import Prices, Usage
from lowtide.core.vendor import text_of
from lowtide.plugins import Host, Output, Tool

PRICES = Prices(input=0.3, cache_read=0.006, output=1.2)
TOLERANCE = 0.1
SHELLS = ("bash", "shell", "exec_command")


@dataclass
class Trace:
    turns: list[tuple[str, list[Say]]] = field(default_factory=list)
    results: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Trace":
        trace, ids, numbers = cls(), dict[str, str](), count()
        for line in filter(str.strip, path.read_text(encoding="utf-8-sig").split("\n")):
            message = json.loads(line)
            role, text = message["role"], text_of(message.get("content"))
            if role == "user":
                trace.turns.append((f"User: {text}", []))  # so that none is a slash command
            elif role == "tool":
                trace.results[ids.get(message["tool_call_id"], "")] = text
            elif role == "assistant" and trace.turns:
                calls = []
                for made in message.get("tool_calls") or ():
                    ids[made["id"]] = own = f"call_{next(numbers)}"
                    calls.append(
                        ToolCall(made["function"]["name"], made["function"]["arguments"], own)
                    )
                trace.turns[-1][1].append(Say(text, calls, message.get("reasoning_content")))
        return trace

    def steps(self) -> Iterator[Say]:
        """A turn ends at its first reply without a call, so each gets exactly one, last."""
        for _, replies in self.turns:
            yield from (reply for reply in replies if reply.calls)
            yield Say(
                "\n".join(reply.text for reply in replies if not reply.calls).strip() or "OK."
            )


async def through_the_agent(trace: Trace, server: Server, folder: Path) -> None:
    def recorded_tools(host: Host) -> None:
        # So that a summary takes one step, however fast the scripted server is.
        host.on("before_step", lambda: host.engine.compactor.settle())
        host.tools = {"recall": host.tools["recall"]}
        for name in sorted({made.name for step in trace.steps() for made in step.calls}):

            async def play(_: object, made: Any, shell: bool = name.lower() in SHELLS) -> Output:
                return Output(trace.results.get(made.id, ""), terminal=shell)

            host.add_tool(Tool(name, f"The {name} tool.", {"type": "object"}, play))

    patch = {"models": [server.model()]}
    place: dict[str, Any] = {"home": folder / "home", "workspace": folder}
    # The recorded files are on no disk. An agent that looked would drop all their text as stale.
    with mock.patch.object(AgentFoldHooks, "disk", FoldHooks.disk):
        async with lowtide.Agent(patches=[patch], plugins=[recorded_tools], **place) as agent:
            for prompt, _ in trace.turns:
                await agent.run(prompt)


def through_a_context(trace: Trace, server: Server, first: dict[str, Any]) -> None:
    """`first` is the agent's first request, which has the system prompt and the tools."""

    def send(messages: list[Any], tools: list[Any], most: int, purpose: str = "step") -> Any:
        body = {"model": "scripted", "messages": messages, "tools": tools, "max_tokens": most}
        response = client.post(url, json=body, headers={"X-Request-Purpose": purpose})
        answer = response.raise_for_status().json()
        return answer["choices"][0]["message"], answer["usage"]

    def summarize(asked: lowtide.SummaryRequest) -> tuple[str, Any]:
        message, usage = send(asked.messages, asked.tools, asked.max_tokens, "compaction")
        return message["content"], usage

    url, most = f"{server.url}/v1/chat/completions", server.model()["config"]["maxOutputTokens"]
    context = lowtide.Context(
        server.window, most, tools=first["tools"], summarize=summarize, prices=PRICES
    )
    history, usage = [first["messages"][0]], None
    with httpx2.Client(trust_env=False, timeout=120) as client:
        for prompt, _ in trace.turns:
            history.append({"role": "user", "content": prompt})
            while history[-1]["role"] != "assistant":
                reply, usage = send(context.fit(history, usage), context.tools, context.max_tokens)
                history.append(reply)
                for made in reply.get("tool_calls") or ():
                    text = trace.results.get(made["id"], "")
                    history.append({"role": "tool", "tool_call_id": made["id"], "content": text})


class Biller(Server):
    def __init__(self, window: int, trace: Trace) -> None:
        super().__init__(window, keep=False)
        self.script(*trace.steps())
        self.bill, self.first = 0.0, dict[str, Any]()

    def complete(self, seen: Any, say: Say) -> Any:
        say, used = super().complete(seen, say)
        self.first = self.first or seen.body
        self.bill += PRICES.cost(Usage(used["input"], used["output"], used["cached"]))
        return say, used


def measure(bench: Bench) -> Iterator[Table]:
    table = Table(
        "Embedded engine",
        "One `Context.fit` a step, in this process, on a history that the host keeps whole.",
        ("steps", "messages", "sent", "fit p50 ms", "fit p99 ms"),
    )
    context = lowtide.Context(WINDOW, summarize=lambda _: SUMMARY, prices=PRICES)
    history: list[Any] = [{"role": "user", "content": "Carry on with the parser."}]
    rng, times, usage, cached, steps = Random(1), [], None, 0, bench.size(3_000, 400)
    for number in range(1, steps + 1):
        started = time.perf_counter()
        sent = context.fit(history, usage)
        times.append((time.perf_counter() - started) * 1e3)
        usage, cached = Usage(context.tokens, 30, min(cached, context.tokens)), context.tokens
        read = {"name": "read", "arguments": json.dumps({"file_path": f"src/m{number}.py"})}
        made = {"id": f"c{number}", "type": "function", "function": read}
        history.append({"role": "assistant", "content": "", "tool_calls": [made]})
        history.append({"role": "tool", "tool_call_id": made["id"], "content": source(rng)})
        if number in (200, steps):
            table.add(
                f"{number - 199:,} to {number:,}",
                len(history),
                len(sent),
                *percentiles(times[-200:]),
            )
    require(len(sent) < len(history) - 2, "nothing was folded")
    yield table


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.embedded")
    parser.add_argument("traces", nargs="+", type=Path, metavar="TRACE")
    parser.add_argument("--window", type=int, default=1_000_000)
    given, totals = parser.parse_args(), [0.0, 0.0]
    print("| trace | steps | agent | folds | embedded | folds | difference |\n" + "|---" * 7 + "|")
    for path in given.traces:
        trace = Trace.read(path)
        with Biller(given.window, trace) as ours, tempfile.TemporaryDirectory() as folder:
            asyncio.run(through_the_agent(trace, ours, Path(folder)))
        with Biller(given.window, trace) as theirs:
            through_a_context(trace, theirs, ours.first)
        if ours.violations or len(ours.steps) != len(theirs.steps):
            sys.exit(f"{path}: the two sides did not make the same steps. {ours.violations[:1]}")
        sides = " | ".join(f"${side.bill:.4f} | {len(side.summaries)}" for side in (ours, theirs))
        print(f"| {path.stem} | {len(ours.steps)} | {sides} | {theirs.bill / ours.bill - 1:+.1%} |")
        totals = [totals[0] + ours.bill, totals[1] + theirs.bill]
    difference = totals[1] / totals[0] - 1
    print(f"| all | | ${totals[0]:.4f} | | ${totals[1]:.4f} | | {difference:+.1%} |")
    return abs(difference) > TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
