"""Whether the sandbox works on this machine, and if not, what mends it."""

import asyncio
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lowtide.core.errors import ToolError
from lowtide.core.text import one_line
from lowtide.store.workspace import find_program
from lowtide.tools import process
from lowtide.tools.sandbox import bubblewrap, seatbelt
from lowtide.tools.sandbox.loopback import Loopback, PrivateLoopback

MECHANISM = "sandbox-exec" if sys.platform == "darwin" else "bwrap"
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR = (
    "AppArmor keeps bubblewrap from user namespaces, as on Ubuntu 24.04. Allow it with: "
    "sudo apt install apparmor-profiles && sudo cp "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)
_PACKAGES = {"bwrap": "bubblewrap", "nsenter": "util-linux"}


class NoSandbox(ToolError):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"There is no working sandbox ({cause}). {remedy}")
        self.cause, self.remedy = cause, remedy


class Programs:
    """Finds programs on the PATH, but never one in the workspace, where a tool could plant it."""

    def __init__(self, environment: Mapping[str, str], workspace: str) -> None:
        self.environment, self._workspace = environment, workspace
        self._found: dict[str, str] = {}

    def find(self, name: str) -> str | None:
        if name not in self._found:
            folders = os.get_exec_path(self.environment)
            if path := find_program(name, folders, self._workspace):
                self._found[name] = path
        return self._found.get(name)

    def require(self, name: str) -> str:
        if not (path := self.find(name)):
            raise NoSandbox(f"{name} is not installed", f"Install {_PACKAGES.get(name, name)}.")
        return path


async def open_loopback(programs: Programs, *, shared: bool) -> Loopback:
    """The loopback for a session, once a command has run on it. Otherwise raises `NoSandbox`.

    With `shared` it is the machine's.
    """
    program, loopback = programs.require(MECHANISM), Loopback()
    if sys.platform == "darwin":
        words = ["-p", seatbelt.profile([("/", "read")], network=shared, unix_sockets=False)]
    else:
        words = bubblewrap.arguments([("/", "read")], tmp=(), stand_ins={})
        if not shared:
            loopback = await _private_loopback(programs)
    argv = [*loopback.entrance(), program, *words, "/bin/sh", "-c", ":"]
    try:
        output, ending = await process.collect(
            process.Launch(argv, "/", programs.environment), most=4096, seconds=10
        )
        if ending != 0:
            raise _blocked(one_line(output.decode(errors="replace"), 200) or "it failed")
    except BaseException:
        loopback.close()
        raise
    return loopback


async def fault(programs: Programs) -> NoSandbox | None:
    try:
        (await open_loopback(programs, shared=False)).close()
    except NoSandbox as error:
        return error
    return None


async def _private_loopback(programs: Programs) -> Loopback:
    bwrap, nsenter = programs.require("bwrap"), programs.require("nsenter")
    try:
        return await asyncio.to_thread(
            PrivateLoopback, bwrap=bwrap, nsenter=nsenter, environment=programs.environment
        )
    except OSError as error:
        raise _blocked(str(error)) from error


def _blocked(cause: str) -> NoSandbox:
    if sys.platform == "darwin":
        return NoSandbox(cause, "sandbox-exec cannot run inside another sandbox.")
    with suppress(OSError):
        if APPARMOR_SWITCH.read_text().strip() == "1":
            return NoSandbox(cause, f"{_APPARMOR}.")
    return NoSandbox(cause, "Allow bubblewrap user namespaces, which a container often forbids.")
