"""`!command`: the user's own command. The model is told of it."""

import msgspec

from lowtide.agent.attachments import excerpt
from lowtide.agent.toolrun import Execution
from lowtide.core.errors import UsageError
from lowtide.core.events import Call
from lowtide.core.live import ToolOutput
from lowtide.core.prompts import prompt
from lowtide.core.text import one_line
from lowtide.plugins import Host, Output
from lowtide.tools import masking, process
from lowtide.tools.jobs import verdict
from lowtide.tools.live_output import LiveOutput

CALL = "!"  # stands for a call's id in the signals of its live output
_MOST_TOKENS = 4_000


async def run_shell(host: Host, command: str, *, confined: bool) -> str:
    """Return the output as the model gets it. If `confined`, it runs as the model's would."""
    if not command.strip():
        raise UsageError(
            "Write a command after the `!`, such as !git status.", code="usage", usage="!git status"
        )
    output = await (run_confined(host, command) if confined else _run_freely(host, command))
    if output.ended == "declined":
        raise UsageError(str(output.content))
    text = as_text(host, output)
    host.session.note(prompt("user-command", command=one_line(command, 1_000), output=text))
    return text


async def run_confined(host: Host, command: str, **more: object) -> Output:
    """Run `command` by the `bash` tool and through the gate, so within the permission mode."""
    arguments = msgspec.json.encode({"command": command, **more}).decode()
    return await Execution(host, Call(CALL, "bash", arguments)).run(_MOST_TOKENS)


def as_text(host: Host, output: Output) -> str:
    content, limit = output.content, min(_MOST_TOKENS, host.engine.budget.inline)
    held = host.session.hold(content) if isinstance(content, str) else content
    return excerpt(held, limit, output.status, terminal=True) or "(no output)"


async def _run_freely(host: Host, command: str) -> Output:
    session = host.session
    capture = session.spills.capture()
    live = LiveOutput(lambda text: session.emit(ToolOutput(CALL, text)), session.spills.redactor)
    if secrets := masking.of(host):
        await secrets.before(command)

    def take(data: bytes) -> bool:
        live.write(data)
        return capture.write(data)

    argv = [host.environment.get("SHELL") or "/bin/sh", "-c", command]
    try:
        ending = await process.run(process.Launch(argv, host.workspace, host.environment), take)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot run that with {argv[0]}: {error}. Check $SHELL.",
            code="no-shell",
            shell=argv[0],
            error=error,
        ) from error
    finally:
        live.close()
    output = Output(capture, status=verdict(ending) if ending else "")
    if secrets:
        secrets.after(command, output)
    return output
