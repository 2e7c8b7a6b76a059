"""The `bash` and `job` tools: shell commands, in a sandbox unless the mode is `full-access`."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from lowtide.core.events import Declared
from lowtide.core.prompts import prompt
from lowtide.plugins import Approval, Host, Output, Section, Tool, ToolCall, ToolError
from lowtide.tools import briefing, ports
from lowtide.tools.access import Access, scratch
from lowtide.tools.jobs import Jobs, status_of, verdict
from lowtide.tools.live_output import LiveOutput

if TYPE_CHECKING:
    from lowtide.tools.shell import Shell

_LONGEST_COMMAND = 128 * 1024 - 1  # Linux's limit for one argument
_LONGEST_MS = 86_400_000


class Settings(Section):
    timeout_ms: Annotated[
        int, Meta(gt=0, description="How long a command may run if its call sets no limit.")
    ] = 120_000
    network: Annotated[
        bool, Meta(description="Give sandboxed commands the machine's whole network, unasked.")
    ] = False
    unix_sockets: Annotated[
        bool, Meta(description="Let them use Unix sockets. Some, like Docker's, lead outside.")
    ] = False


class Arguments(Struct):
    command: str
    description: str = ""
    timeoutMs: int | None = None
    run_in_background: bool = False
    port: int | None = None
    unsandboxed: bool = False


def setup(host: Host, settings: Settings) -> None:
    Bash(host, settings)
    briefing.keep_told(host, network=settings.network)


class Bash:
    def __init__(self, host: Host, settings: Settings) -> None:
        self._host, self._settings = host, settings
        description = prompt("tool-bash", timeout=settings.timeout_ms)
        effect = Declared("run", "command")
        host.add_tool(
            Tool("bash", description, Arguments, self._run, effect=effect, approval=self._approval)
        )
        self._jobs = Jobs(host)
        host.add_command(ports.command(host, lambda: self._shell.sandbox.open()))
        host.on("close", lambda: scratch(host).tidy())

    @cached_property
    def _shell(self) -> "Shell":
        from lowtide.tools.shell import Shell  # with the proxy, too much for the start

        settings = self._settings
        return Shell(self._host, network=settings.network, unix_sockets=settings.unix_sockets)

    async def _approval(self, given: Arguments, call: ToolCall) -> Approval | None:
        if "\0" in given.command or len(given.command.encode()) > _LONGEST_COMMAND:
            raise ToolError("A command is under 128 KB and has no NUL. Use `write` for the data.")
        if mask := self._host.session.spills.redactor.mask_in(given.command):
            raise ToolError(
                f"Refused: {mask} stands for a secret, and the command would get the mask itself. "
                "Have it read the value from its file or variable, or change the file with edit."
            )
        if given.port and not (0 < given.port < 65536 and given.run_in_background):
            raise ToolError("port is from 1 to 65535, and needs run_in_background.")
        return await self._shell.approval(given.command, leave=given.unsandboxed)

    async def _run(self, given: Arguments, call: ToolCall) -> Output | str:
        spills = self._host.session.spills
        given.command = spills.redirected(given.command)
        access = await self._shell.confinement(given.command, leave=given.unsandboxed)
        wanted = min(max(0, given.timeoutMs or 0), _LONGEST_MS)
        if given.run_in_background:
            return await self._start(given, access, timeout_ms=wanted)
        allowed = wanted or min(self._settings.timeout_ms, _LONGEST_MS)
        capture, live, notes = spills.capture(), LiveOutput(call.show, spills.redactor), list[str]()
        call.partial = Output(capture, terminal=True)

        def take(data: bytes) -> bool:
            live.write(data)
            return capture.write(data)

        try:
            ending = await self._shell.run(
                given.command, take, access=access, notes=notes, seconds=allowed / 1000
            )
        finally:
            live.close()
        status = status_of(notes, verdict(ending) if ending else "")
        return Output(capture, status=status, error=ending != 0, terminal=True)

    async def _start(self, given: Arguments, access: Access | None, *, timeout_ms: int) -> str:
        self._jobs.require_room()
        opened, close = "", None
        if given.port and access:
            network = await self._shell.sandbox.open()
            opened, close = await ports.offer(self._host, network, given.port, given.command)
        run = partial(
            self._shell.run, given.command, access=access, seconds=timeout_ms / 1000 or None
        )
        number = self._jobs.start(given.command, run, at_end=close)
        limit = f"timeoutMs kills it after {timeout_ms} ms. " if timeout_ms else ""
        return f"Started job {number}. {limit}{opened}".rstrip()
