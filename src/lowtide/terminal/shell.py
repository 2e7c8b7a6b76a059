"""`!command`: the user's own command, run with no sandbox. The model is told of it."""

from collections.abc import Callable

from lowtide.agent.agent import Agent
from lowtide.context import spill
from lowtide.context.tidy import tidy
from lowtide.core.errors import UsageError
from lowtide.core.prompts import prompt
from lowtide.core.text import one_line
from lowtide.tools import process
from lowtide.tools.jobs import verdict

_MOST_TOKENS = 4_000
_TAIL_BYTES = 2_000


async def run_shell(agent: Agent, command: str, follow: Callable[[str], None] | None = None) -> str:
    """Return the output as the model gets it. Meanwhile, `follow` gets its latest part."""
    if not command.strip():
        raise UsageError("Write a command after the `!`, such as !git status.")
    host, limit = agent.host, min(_MOST_TOKENS, agent.engine.intake().limit)
    capture, tail = host.session.spills.capture(), bytearray()

    def take(data: bytes) -> bool:
        tail[:] = (tail + data)[-_TAIL_BYTES:]
        if follow:
            follow(host.session.spills.redactor.text(spill.decode(bytes(tail))))
        return capture.write(data)

    argv = [host.environment.get("SHELL") or "/bin/sh", "-c", command]
    try:
        ending = await process.run(process.Launch(argv, host.workspace, host.environment), take)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot run that with {argv[0]}: {error}. Check $SHELL.") from error
    status = verdict(ending) if ending else ""
    if spill.size_in_tokens(capture) > limit or spill.is_binary(capture):
        try:
            advice = f"all of it is in {capture.keep()}"
        except OSError as error:
            advice = f"it was not saved: {error.strerror}"
        output = spill.preview(capture, limit, advice, status)
    else:
        whole = spill.decode(capture.read(0, capture.size))
        output = f"{(tidy(whole) or whole).rstrip()}\n{status}"
    output = output.strip("\n") or "(no output)"
    host.session.note(prompt("user-command", command=one_line(command, 1_000), output=output))
    return output
