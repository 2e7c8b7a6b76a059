"""Completion, in the real shells."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from driver import COMMAND

ASKING = {
    "bash": 'eval "$(lowtide completion bash)"; COMP_WORDS=(lowtide run --perm); COMP_CWORD=2;'
    '_lowtide_completion lowtide; echo "${COMPREPLY[@]}"',
    # Outside the line editor, stand-ins take what the script hands to the completion system.
    "zsh": "compdef() { complete=$1 }; _describe() { print -l -- "
    '$completions_with_descriptions }; eval "$(lowtide completion zsh)";'
    "words=(lowtide run --perm); CURRENT=3; $complete",
    "fish": "lowtide completion fish | source; complete -C 'lowtide run --perm'",
}


@pytest.mark.parametrize("shell", ASKING)
def test_a_shell_completes_an_option(lowtide, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    env = os.environ | {"PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"}
    done = subprocess.run([shell, "-c", ASKING[shell]], env=env, capture_output=True, text=True)
    assert done.stdout.startswith("--permission-mode"), done.stderr
