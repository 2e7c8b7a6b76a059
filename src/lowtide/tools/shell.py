"""Running the model's commands: in the sandbox, unless the mode or the user lifts it."""

import re
from contextlib import suppress
from weakref import WeakKeyDictionary

from lowtide.core.encoding import UTF8, decode
from lowtide.plugins import Approval, Host
from lowtide.plugins.permissions import Declined, Excess
from lowtide.plugins.prefixes import prefixes_for
from lowtide.tools import environment, process
from lowtide.tools.access import Access, scratch
from lowtide.tools.sandbox import hints
from lowtide.tools.sandbox.confinement import Sandbox
from lowtide.tools.sandbox.trial import NoSandbox

_JUDGED_BYTES = 4_000  # of the output's end, in which a cause is looked for
_sandboxes: WeakKeyDictionary[Host, Sandbox] = WeakKeyDictionary()


class Shell:
    """One agent's. A subagent shares its parent's sandbox."""

    def __init__(self, host: Host, *, network: bool, unix_sockets: bool) -> None:
        self._host, self._unix_sockets = host, unix_sockets
        owner = host.parent or host
        if owner not in _sandboxes:
            _sandboxes[owner] = Sandbox(owner, network=network, unix_sockets=unix_sockets)
            owner.on("close", lambda: _sandboxes.pop(owner).close())
        self.sandbox = _sandboxes[owner]
        self._environment = environment.for_commands(host)
        self._has_no_sandbox = False  # as of the last approval
        self._told_no_sandbox = False
        self._kept_narrow = False  # the user has declined to make a broad workspace writable

    async def approval(self, command: str, *, leave: bool) -> Approval | None:
        """What to ask, if `command` would run with no sandbox."""
        if self._host.permissions.mode == "full-access":
            return None
        if leave:
            return self._to_leave(
                command, "leaves-sandbox", "the command asks to leave the sandbox"
            )
        try:
            await self.sandbox.open()
        except NoSandbox as fault:
            self._has_no_sandbox = True
            reason = f"there is no working sandbox ({fault.cause})"
            return self._to_leave(command, "no-sandbox", reason, f"{fault.remedy} ")
        self._has_no_sandbox = False
        return None

    async def confinement(self, command: str, *, leave: bool) -> Access | None:
        """The map that `command` is held to, once it has passed the gate. None: it is not held."""
        host = self._host
        if host.permissions.mode == "full-access" or leave or self._has_no_sandbox:
            return None
        access = Access(host)
        if (asked := access.to_widen("bash", command)) and (
            host.permissions.covers(asked) or not self._kept_narrow
        ):
            with suppress(Declined):
                await host.permissions.require(asked)
                return Access(host, widened=True)
            self._kept_narrow = True
            host.warn(
                f"Commands cannot write in {access.workspace}. {asked.remedy}",
                code="workspace-unwritable",
                folder=access.workspace,
            )
        return access

    async def run(
        self,
        command: str,
        sink: process.Sink,
        *,
        access: Access | None,
        notes: list[str],
        seconds: float | None = None,
    ) -> process.Ending:
        """Add to `notes` what the model should know of the sandbox's part in the outcome."""
        end = bytearray()

        def take(data: bytes) -> bool:
            end[:] = (end + data[-_JUDGED_BYTES:])[-_JUDGED_BYTES:]
            return sink(data)

        plain = self._launch(command)
        if access is None:
            ending = await process.run(plain, take, seconds)
            if self._has_no_sandbox and not self._told_no_sandbox:
                self._told_no_sandbox = True
                notes.append("This ran with no sandbox, since none works on this machine.")
        else:
            confining = self.sandbox.confine(
                self._host, plain, command=command, access=access, notes=notes
            )
            async with confining as (launch, proxy):
                excused = proxy.waited if proxy else None
                ending = await process.run(launch, take, seconds, excused=excused)
                if proxy and ending != 0:
                    await proxy.hear_out()
            output = decode(bytes(end), UTF8)
            if (signs := hints.complaints(output) if ending == 0 else output) and not notes:
                notes += hints.for_failure(
                    command,
                    signs,
                    access=access,
                    proxied=proxy is not None,
                    unix_sockets=self._unix_sockets,
                )
        notes += self._withheld_in(command + (decode(bytes(end), UTF8) if ending else ""))
        return ending

    def _launch(self, command: str) -> process.Launch:
        """`$TMPDIR` is set in every mode: the model is told of it, and `$TMPDIR/*` is not `/*`."""
        temp = scratch(self._host)
        temp.prepare()
        return process.Launch(
            argv=[self.sandbox.programs.find("bash") or "/bin/sh", "-c", "--", command],
            cwd=self._host.workspace,
            environment=self._environment.variables | {"TMPDIR": str(temp.tmpdir)},
        )

    def _withheld_in(self, text: str) -> list[str]:
        named = (name for name in self._environment.withheld if name in text)
        return [
            f"${name} holds a secret, which commands do not get. The user can list it under "
            "passEnv in the row permissions."
            for name in named
            if re.search(rf"\b{re.escape(name)}\b", text)
        ]

    def _to_leave(self, command: str, cause: Excess, reason: str, remedy: str = "") -> Approval:
        # A rule was saved to get work done, and does not loosen a read-only session.
        prefixes = [] if self._host.permissions.mode == "read-only" else prefixes_for(command)
        subject = ", ".join(prefixes)
        return Approval(
            tool="bash",
            action=command,
            reason=reason,
            scope="commands outside the sandbox",
            remedy=f"{remedy}To do without the sandbox, run with --permission-mode full-access.",
            cause=cause,
            subject=subject,
            always=subject and f"commands that begin with {subject}, in this project",
        )
