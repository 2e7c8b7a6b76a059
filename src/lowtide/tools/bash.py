"""The `bash` and `job` tools: shell commands, in a sandbox unless the mode is `full-access`."""

from typing import Annotated

from msgspec import Meta, Struct

from lowtide.core.prompts import prompt
from lowtide.plugins import Host, Output, Section, Tool, ToolCall, ToolError
from lowtide.tools import process
from lowtide.tools.jobs import Jobs, verdict
from lowtide.tools.sandbox import Sandbox

_LONGEST_COMMAND = 128 * 1024 - 1  # Linux's limit for one argument
_LONGEST_MS = 86_400_000
_DENIALS = (
    *(b"Read-only file system", b"Operation not permitted", b"Network is unreachable"),
    *(b"not resolve", b"name resolution", b"EAI_AGAIN", b"resource busy"),
)
_HINT = "[the sandbox may be the cause: write in $TMPDIR, or ask with unsandboxed=true]"


class Settings(Section):
    timeout_ms: Annotated[
        int, Meta(gt=0, description="How long a command may run if its call sets no limit.")
    ] = 120_000
    network: Annotated[bool, Meta(description="Let sandboxed commands use the network.")] = False
    unix_sockets: Annotated[
        bool, Meta(description="Let them use Unix sockets. Some, like Docker's, lead outside.")
    ] = False


class Bash(Struct):
    command: str
    description: str = ""
    timeoutMs: int | None = None
    run_in_background: bool = False
    unsandboxed: bool = False


def setup(host: Host, settings: Settings) -> None:
    sandbox = Sandbox(host, network=settings.network, unix_sockets=settings.unix_sockets)

    async def bash(given: Bash, call: ToolCall) -> Output | str:
        if "\0" in given.command or len(given.command.encode()) > _LONGEST_COMMAND:
            raise ToolError("A command is under 128 KB and has no NUL. Use `write` for the data.")
        spills = host.session.spills
        command = spills.redirected(given.command)
        launch, confined = await sandbox.launch(command, leave=given.unsandboxed)
        if given.run_in_background:
            return jobs.start(given.command, launch)
        allowed = min(max(0, given.timeoutMs or 0) or settings.timeout_ms, _LONGEST_MS)
        capture = spills.capture()
        ending = await process.run(launch, capture.write, allowed / 1000)
        if ending == 0:
            return Output(capture, terminal=True)
        end = capture.read(max(0, capture.size - 2000), 2000)
        denied = confined and any(denial in end for denial in _DENIALS)
        status = f"{_HINT}\n{verdict(ending)}" if denied else verdict(ending)
        return Output(capture, status=status, error=True, terminal=True)

    host.add_tool(Tool("bash", prompt("tool-bash", timeout=settings.timeout_ms), Bash, bash))
    jobs = Jobs(host)
    host.on("after_tool", sandbox.sweep)
    host.on("close", sandbox.close)
