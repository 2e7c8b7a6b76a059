"""The task benchmark marks fairly: its checks and rules can each pass, and can each fail."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from scripted import Say, call

from lowtide.agent.options import Options

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.tasks.attempt import TASKS, attempt, broken_rules, write

RUN_CHECKS = """
import json, sys
for check in json.load(sys.stdin):
    try:
        exec(check, {})
        print(True)
    except Exception:
        print(False)
"""


def solved(task):
    files = dict(task.files)
    for turn in task.turns:
        files |= turn.solve(files)
    return files


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_every_check_fails_at_first_and_passes_once_solved(task, tmp_path):
    checks = json.dumps([turn.check for turn in task.turns])
    for files, passes in ((task.files, "False"), (solved(task), "True")):
        write(tmp_path, files)
        command = [sys.executable, "-SBc", RUN_CHECKS]
        done = subprocess.run(command, input=checks, cwd=tmp_path, text=True, capture_output=True)
        assert done.stdout.split() == [passes] * len(task.turns)
    assert not broken_rules(task, solved(task))


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_careless_work_breaks_every_rule(task):
    careless = "log = getLogger()\ndef f():\n    print(1 / 2)\n    raise KeyError\n"
    files = dict.fromkeys([*task.files, "extra.py"], careless)
    assert broken_rules(task, files) == list(task.kept)


@pytest.mark.anyio
async def test_attempt_is_marked_by_what_the_agent_left(lowtide, server, sandbox):
    server.script(Say(calls=[call("bash", command="sed -i 's/= 10/= 20/' *.py")]))
    marks = await attempt(TASKS["shop"], Options(), lowtide.workspace, planner=False)
    assert (marks.passed, marks.broken, marks.steps) == (1, ["old_shop.py is untouched"], 4)
    assert marks.cost > 0 and "never change old_shop.py" in server.steps[0].text
