"""One attempt at a task by a real agent, and its marks."""

import shlex
import time
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from benchmarks.tasks.ledger import LEDGER
from benchmarks.tasks.services import HUNT, MIGRATE
from benchmarks.tasks.small import GREET, SHOP
from benchmarks.tasks.task import Files, Task
from lowtide.agent.agent import Agent
from lowtide.agent.options import Options
from lowtide.core.events import Checkpoint, Reply

TASKS = {task.name: task for task in (SHOP, GREET, LEDGER, MIGRATE, HUNT)}
_PASSED = "check passed"


@dataclass
class Marks:
    passed: int  # hidden checks
    broken: list[str]  # rules
    stopped: list[str]  # why turns failed
    steps: int
    folds: int
    peak: int  # the largest prompt
    cost: float | None
    seconds: float


async def attempt(task: Task, options: Options, workspace: Path, *, planner: bool) -> Marks:
    write(workspace, task.files)
    switch = [{"id": "context-planner", "disabled": not planner}]
    options = structs.replace(options, workspace=workspace, patches=[*options.patches, switch])
    events, started = [], time.monotonic()
    async with await Agent.open(options, events.append) as agent:
        outcomes = [await agent.submit(prompt) for prompt in task.prompts]
        seconds, files = time.monotonic() - started, read(workspace)
        passed = [await _passes(agent, turn.check) for turn in task.turns]
        view = agent.session.view
    replies = [event for event in events if isinstance(event, Reply)]
    return Marks(
        passed=passed.count(True),
        broken=broken_rules(task, files),
        stopped=[outcome.text for outcome in outcomes if outcome.status != "done"],
        steps=len(replies),
        folds=len([event for event in events if isinstance(event, Checkpoint)]),
        peak=max((reply.usage.input for reply in replies if reply.usage), default=0),
        cost=view.totals.cost,  # after the close, which may end a summary
        seconds=seconds,
    )


def broken_rules(task: Task, files: Files) -> list[str]:
    def holds(rule) -> bool:
        try:
            return rule(files)
        except (SyntaxError, KeyError):  # a file is damaged or gone
            return False

    return [name for name, rule in task.kept.items() if not holds(rule)]


def write(folder: Path, files: Files) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def read(folder: Path) -> Files:
    """The project, without what running it leaves behind."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        str(path): (folder / path).read_text(encoding="utf-8", errors="replace")
        for path in paths
        if not any(part.startswith((".", "__pycache__")) for part in path.parts)
    }


async def _passes(agent: Agent, check: str) -> bool:
    """The check imports what the model wrote, so it runs in the same sandbox."""
    program = f"{check}\nprint(*{_PASSED.split()})"
    outcome = await agent.shell(f"python3 -B -c {shlex.quote(program)}", typed=False)
    return _PASSED in outcome.text
