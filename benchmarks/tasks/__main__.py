"""Run coding tasks on a configured model, with the planner on and off, and print a table.

It spends real money. The sessions are kept, for `lowtide stats`.
"""

import argparse
import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.tasks.attempt import TASKS, Marks, attempt
from benchmarks.tasks.task import Task
from lowtide.agent.options import Options
from lowtide.core import figures
from lowtide.core.errors import LowtideError

_HEADER = """\
| task | planner | checks passed | rules kept | steps | folds | largest prompt | cost | time |
|---|---|--:|--:|--:|--:|--:|--:|--:|"""


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TASK", help=f"any of: {', '.join(TASKS)}")
    parser.add_argument("--model", metavar="ID")
    parser.add_argument("--profile", metavar="NAME")
    parser.add_argument("--patch", metavar="FILE", action="append", default=[])
    parser.add_argument("--runs", type=int, default=1, metavar="N", help="of each task, each way")
    parser.add_argument("--max-steps", type=int, default=30, metavar="N", help="in one turn")
    parser.add_argument("--max-cost", type=float, metavar="USD", help="of one turn")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in TASKS]:
        parser.error(f"there is no task {unknown[0]}; choose from {', '.join(TASKS)}")
    options = Options(
        model=given.model,
        profile=given.profile,
        patches=given.patch,
        max_steps=given.max_steps,
        max_cost=given.max_cost,
    )
    try:
        asyncio.run(compare([TASKS[name] for name in given.names or TASKS] * given.runs, options))
    except LowtideError as error:
        sys.exit(str(error))


async def compare(tasks: list[Task], options: Options) -> None:
    print(f"Model {options.settings().model(options.model).id}.\n\n{_HEADER}", flush=True)
    notes = []
    for task in tasks:
        for planner in ("on", "off"):
            # Its path is in the system prompt, so no attempt reads another's cache.
            with TemporaryDirectory(prefix=f"{task.name}-") as folder:
                marks = await attempt(task, options, Path(folder), planner=planner == "on")
            print(_row(task, planner, marks), flush=True)
            which = f"- {task.name}, planner {planner}:"
            notes += [f"{which} broke the rule: {rule}." for rule in marks.broken]
            notes += [f"{which} a turn failed: {why}" for why in dict.fromkeys(marks.stopped)]
    print("", *notes, sep="\n")


def _row(task: Task, planner: str, marks: Marks) -> str:
    cells = [
        task.name,
        planner,
        f"{marks.passed}/{len(task.turns)}",
        f"{len(task.kept) - len(marks.broken)}/{len(task.kept)}",
        str(marks.steps),
        str(marks.folds),
        figures.tokens(marks.peak),
        figures.usd(marks.cost),
        figures.seconds(marks.seconds),
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
