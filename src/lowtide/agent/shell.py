"""`!command`: a command of the user's own. The model is told of it."""

from collections.abc import Callable

from lowtide.agent.agent import Agent
from lowtide.context import spill
from lowtide.context.tidy import tidy
from lowtide.core.encoding import UTF8, decode
from lowtide.core.errors import UsageError
from lowtide.core.prompts import prompt
from lowtide.core.text import one_line
from lowtide.store.spills import Capture
from lowtide.tools import process
from lowtide.tools.jobs import verdict
from lowtide.tools.sandbox import Sandbox

_MOST_TOKENS = 4_000
_TAIL_BYTES = 2_000


async def run_shell(
    agent: Agent, command: str, *, typed: bool, follow: Callable[[str], None] | None = None
) -> str:
    """Return the output as the model gets it. Meanwhile, `follow` gets its latest part.

    A line that a person `typed` runs in their own shell. Any other, such as one from a pipe, may be
    anybody's text, and can do no more than the permission mode lets the model do.
    """
    if not command.strip():
        raise UsageError("Write a command after the `!`, such as !git status.")
    host = agent.host
    capture, tail = host.session.spills.capture(), bytearray()

    def take(data: bytes) -> bool:
        tail[:] = (tail + data)[-_TAIL_BYTES:]
        if follow:
            follow(host.session.spills.redactor.text(decode(bytes(tail), UTF8)))
        return capture.write(data)

    argv = [host.environment.get("SHELL") or "/bin/sh", "-c", command]
    launch = process.Launch(argv, host.workspace, host.environment)
    if not typed:
        sandbox = Sandbox(host, network=False, unix_sockets=False)
        launch, _ = await sandbox.launch(command, leave=False)
    try:
        ending = await process.run(launch, take)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot run that with {argv[0]}: {error}. Check $SHELL.") from error
    limit = min(_MOST_TOKENS, agent.engine.intake().limit)
    output = _fitted(capture, limit, verdict(ending) if ending else "")
    host.session.note(prompt("user-command", command=one_line(command, 1_000), output=output))
    return output


def _fitted(capture: Capture, limit: int, status: str) -> str:
    if spill.size_in_tokens(capture) > limit or spill.is_binary(capture):
        try:
            advice = f"all of it is in {capture.keep()}"
        except OSError as error:
            advice = f"it was not saved: {error.strerror}"
        output = spill.preview(capture, limit, advice, status)
    else:
        whole = spill.text_of(capture)
        output = f"{(tidy(whole) or whole).rstrip()}\n{status}"
    return output.strip("\n") or "(no output)"
