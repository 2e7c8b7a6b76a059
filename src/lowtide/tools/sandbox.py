"""Running a command inside the access map: bubblewrap on Linux, `sandbox-exec` on macOS."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec

from lowtide.core.text import one_line
from lowtide.plugins import Approval, Host
from lowtide.tools import process
from lowtide.tools.access import Access, Level, inside, scratch
from lowtide.tools.process import Launch
from lowtide.tools.scratch import TMP
from lowtide.tools.seccomp import socket_filter

_OUTSIDE = "commands outside the sandbox"
_INSTALL = "Install bubblewrap and allow it user namespaces, or use --permission-mode full-access."
_GIT_RUNS = ("hooks", "config", "config.worktree", "commondir")  # or says where those are


class Sandbox:
    def __init__(self, host: Host, *, network: bool, unix_sockets: bool) -> None:
        self._host, self._network, self._unix_sockets = host, network, unix_sockets
        self._programs: dict[str, str | None] = {}
        self._works = False
        self._forbidden: Path | None = None

    async def launch(self, command: str, *, leave: bool) -> tuple[Launch, bool]:
        """How to run `command`, and whether that is confined. The user is asked if it is not."""
        host = self._host
        if host.permissions.mode != "full-access":
            if leave:
                asked = Approval("bash", command, "the command asks to leave the sandbox", _OUTSIDE)
            elif fault := await self._fault():
                reason = f"there is no working sandbox ({fault})"
                asked = Approval("bash", command, reason, _OUTSIDE, _INSTALL)
            else:
                return self._confined(command), True
            await host.permissions.require(asked)
        return Launch(self._shell(command), host.workspace, self._environment()), False

    def sweep(self, *_: object) -> None:
        """Remove a new `.git/commondir`, which would point git at other hooks and settings.

        A mount cannot guard a file that is absent, and git itself never makes this one.
        """
        if self._forbidden:
            with suppress(OSError):
                self._forbidden.unlink()

    def close(self) -> None:
        self.sweep()
        scratch(self._host).tidy()

    def _environment(self) -> dict[str, str]:
        """`$TMPDIR` is set in every mode: the model is told of it, and `$TMPDIR/*` is not `/*`."""
        temp = scratch(self._host)
        temp.prepare()
        return self._host.environment | {"TMPDIR": str(temp.tmpdir)}

    async def _fault(self) -> str | None:
        if self._works:
            return None
        if not self._find("sandbox-exec" if sys.platform == "darwin" else "bwrap"):
            return "it is not installed"
        output, ending = await process.collect(self._confined(":"), 4096, 10)
        self._works = ending == 0
        return None if self._works else one_line(output.decode(errors="replace"), 200) or "failed"

    def _confined(self, command: str) -> Launch:
        host, handed = self._host, b""
        environment = self._environment()
        self.sweep()
        access = Access(host)
        zones, pointer = _zones(access), Path(access.workspace, ".git", "commondir")
        if os.path.realpath(pointer) == str(pointer) and pointer.parent.is_dir():
            self._forbidden = None if pointer.exists() else pointer
        if sys.platform == "darwin":
            profile = seatbelt(zones, network=self._network, unix_sockets=self._unix_sockets)
            wrapper = [self._find("sandbox-exec") or "", "-p", profile]
        else:
            named = "\n".join([command, *environment.values(), *access.zones])
            shared = TMP in access.zones or access.level(TMP) != "read" or Path(TMP).is_symlink()
            tmp = [] if shared else scratch(host).mounts(named)
            wrapper = [self._find("bwrap") or "", *_bubblewrap(zones, tmp)]
            wrapper += ["--share-net"] if self._network else []
            if not self._unix_sockets and (handed := socket_filter()):
                wrapper += ["--seccomp", process.FD]
        return Launch([*wrapper, *self._shell(command)], host.workspace, environment, handed)

    def _shell(self, command: str) -> list[str]:
        return [self._find("bash") or "/bin/sh", "-c", "--", command]

    def _find(self, name: str) -> str | None:
        """A program on the PATH, but never one in the workspace, where a tool could plant it."""
        if name not in self._programs:
            workspace = Access(self._host).workspace
            folders = os.get_exec_path(self._host.environment)
            paths = (f"{folder}/{name}" for folder in folders if folder.startswith("/"))
            found = (os.path.realpath(path) for path in paths if os.access(path, os.X_OK))
            trusted = (path for path in found if workspace == "/" or not inside(path, workspace))
            self._programs[name] = next(trusted, None)
        return self._programs[name]


def _zones(access: Access) -> list[tuple[str, Level]]:
    """The map as it stands on disk, with git's hooks and settings guarded; outermost first."""
    zones, git = access.zones, Path(access.workspace, ".git")
    if zones[access.workspace] == "write" and git.exists():
        if git.is_dir() and not git.is_symlink() and not os.path.lexists(git / "hooks"):
            (git / "hooks").mkdir()  # only what exists can be guarded
        guarded = filter(Path.exists, _git_settings(git)) if git.is_dir() else (git,)
        for path in map(os.path.realpath, guarded):
            if access.level(path) == "write":
                zones[path] = "read"
    # Renaming a folder would carry a guarded path out from under its zone. A mount point stays.
    for zone in [zone for zone in zones if inside(zone, access.workspace)]:
        for parent in map(str, Path(zone).parents):
            if access.level(parent) == "write":
                zones[parent] = "write"
    return sorted(zone for zone in zones.items() if os.access(zone[0], os.F_OK))


def _git_settings(git: Path) -> Iterator[Path]:
    """Those of the repository, and of its submodules and linked work trees."""
    yield from (git / name for name in _GIT_RUNS)
    for folder, inner, files in chain(os.walk(git / "modules"), os.walk(git / "worktrees")):
        if "HEAD" in files:
            yield from (Path(folder, name) for name in _GIT_RUNS)
            inner[:] = {"modules", "worktrees"}.intersection(inner)


def _bubblewrap(zones: list[tuple[str, Level]], tmp: list[str]) -> list[str]:
    # Without --cap-drop, root could simply mount everything writable again.
    words = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    sealed = []
    for path, level in zones:
        if path == "/proc":
            continue
        if level != "hidden":
            words += ["--bind" if level == "write" else "--ro-bind", path, path]
        elif Path(path).is_dir():
            words += ["--tmpfs", path]
            sealed += ["--remount-ro", path]
        elif Path(path).is_file():
            words += ["--ro-bind", os.devnull, path]
        if path == "/":
            words += ["--dev", "/dev", "--proc", "/proc", *tmp]
    return [*words, *sealed]


def seatbelt(zones: list[tuple[str, Level]], *, network: bool, unix_sockets: bool) -> str:
    """A `sandbox-exec` profile. Of two rules that match, the later wins."""
    rules = [
        "(version 1) (deny default) (allow process-exec process-fork sysctl-read pseudo-tty)",
        "(allow signal process-info* (target same-sandbox)) (allow ipc-posix-sem ipc-posix-shm)",
        '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))',
    ]
    for path, level in zones:
        name = msgspec.json.encode(path).decode()
        rules.append(f"({'deny' if level == 'hidden' else 'allow'} file-read* (subpath {name}))")
        rules.append(f"({'allow' if level == 'write' else 'deny'} file-write* (subpath {name}))")
        rules.append(f"(deny file-write-unlink (literal {name}))")
    rules.append("(allow file-read-metadata)")
    rules.append('(allow file-write-data file-ioctl (literal "/dev/null") (subpath "/dev/fd"))')
    if network:
        rules.append('(allow network* (remote ip) (literal "/private/var/run/mDNSResponder"))')
    if unix_sockets:
        rules.append("(allow network* (local unix-socket) (remote unix-socket))")
    return "\n".join(rules)
