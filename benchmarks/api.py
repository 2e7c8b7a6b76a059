"""The Python API: one agent, and 50 at once in one process."""

import sys
from collections.abc import Iterator

from benchmarks import inputs
from benchmarks.harness import Bench, Table, require

_PROGRAM = """
import asyncio, sys, lowtide

async def work():
    async with lowtide.Agent(permission_mode="full-access") as agent:
        await agent.run("Carry on with the parser.")

async def main():
    await asyncio.gather(*(work() for _ in range(int(sys.argv[1]))))

asyncio.run(main())
"""


def measure(bench: Bench) -> Iterator[Table]:
    table = Table(
        "Python API",
        "A program that imports lowtide and runs agents at once. They draw steps from one script. "
        "The rate is from the first request to the last.",
        ("agents", "steps", "first request ms", "steps a second", "CPU ms a step", "peak MB"),
    )
    each = bench.size(60, 10)
    for agents, steps in ((1, 20), (1, each * 10), (50, each * 50)):
        with bench.site(skim=True) as site:
            site.server.script(*inputs.session(site.workspace, steps))
            run = site.measure("-c", _PROGRAM, agents, program=sys.executable)
        taken = sum(not seen.compaction for seen in run.requests)
        require(taken == steps + agents, f"{taken} requests came, of {steps + agents}")
        rate = steps / (run.requests[-1].time - run.requests[0].time)
        table.add(agents, steps, run.first_request, rate, run.cpu * 1e3 / steps, run.peak)
    yield table
