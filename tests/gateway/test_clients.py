"""The five real clients through `lowtide wrap`. Opt-in, and for Linux with Node 22.19 or later:

    LOWTIDE_CLIENTS=FOLDER pytest -n0 -s tests/gateway/test_clients.py

The clients are installed into that folder, about 2 GB, unless they are there already.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from gateway.real_run import CASES

NPM = [
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.4",
    "opencode-ai@1.19.5",
    "@earendil-works/pi-coding-agent@1.12.0",
]
DSH = "deepseek-harness-runtime-bin==0.2.1rc2"

pytestmark = pytest.mark.skipif("LOWTIDE_CLIENTS" not in os.environ, reason="set LOWTIDE_CLIENTS")


@pytest.fixture(scope="module")
def path():
    folder = Path(os.environ["LOWTIDE_CLIENTS"]).absolute()
    if not (folder / "dsh/bin/dsh").exists():
        folder.mkdir(exist_ok=True)
        subprocess.run(["npm", "install", "--no-audit", "--prefix", folder, *NPM], check=True)
        subprocess.run([sys.executable, "-m", "venv", folder / "dsh"], check=True)
        subprocess.run([folder / "dsh/bin/pip", "install", "-q", DSH], check=True)
    return f"{folder}/node_modules/.bin:{folder}/dsh/bin:{os.environ['PATH']}"


@pytest.mark.parametrize("case", CASES)
def test_turns_a_resume_a_subagent_a_fold_and_a_recall(path, tmp_path, case):
    alone = ["unshare", "--net", "--map-root-user"]
    command = [*alone, sys.executable, "-m", "gateway.real_run", case, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], env=os.environ | {"PATH": path})
    assert done.returncode == 0
