"""Where tools may read and write. The file tools and the sandbox follow this one map."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

from lowtide.config.settings import settings_file
from lowtide.plugins import Approval, Host, ToolError
from lowtide.plugins.permissions import Mode
from lowtide.tools.scratch import Scratch

Level = Literal["hidden", "read", "write"]

_PROC = "/proc"  # holds each process's environment, and so the keys
_resolved: WeakKeyDictionary[Host, dict[Path, str]] = WeakKeyDictionary()


class Access:
    """The map for a mode, by default the present one. The innermost zone around a path decides."""

    def __init__(self, host: Host, mode: Mode | None = None) -> None:
        self._host, self._mode = host, mode or host.permissions.mode
        self.workspace = _real(host, host.workspace)
        self.zones: dict[str, Level] = {"/": "write"}
        if self._mode != "full-access":
            self._restrict()

    def level(self, path: str) -> Level:
        return self.zones[max((zone for zone in self.zones if inside(path, zone)), key=len)]

    def hides(self, path: str) -> bool:
        return self.level(path) == "hidden" or self._is_linked_to_settings(path)

    def readable(self, given: str) -> str:
        """The real path that `given` stands for, unless tools may not see it."""
        if "\0" in given:
            raise ToolError("A path cannot hold a NUL character.")
        named = self._host.workspace / os.path.expanduser(given)  # noqa: PTH111 - Path's may raise
        if self._mode != "full-access":
            named = scratch(self._host).find(named)
        path = os.path.realpath(self._host.session.spills.restore(named))
        if self.hides(path):
            raise ToolError(
                f"Refused: {given} may hold keys, lowtide's settings or other sessions. "
                "Only --permission-mode full-access opens it."
            )
        return path

    async def writable(self, given: str, tool: str) -> str:
        """The real path that `given` stands for, once the mode or the user allows a write."""
        path, permissions = self.readable(given), self._host.permissions
        in_workspace = inside(path, self.workspace)
        if in_workspace and ".git" in self.name(path).lower().split("/"):
            reason, scope = "git runs what its own files tell it to", "writes inside .git"
        elif self._mode == "read-only" and in_workspace:
            reason, scope = "the mode is read-only", "writes inside the workspace"
        elif self._mode == "read-only" or self.level(path) != "write":
            reason = f"{path} is outside the folders that this mode may write"
            scope = f"writes in {Path(path).parent}"
        else:
            return path
        await permissions.require(Approval(tool, path, reason, scope))
        return path

    def name(self, path: str) -> str:
        """`path` as the model is shown it."""
        return path.removeprefix(f"{self.workspace}/")

    def _restrict(self) -> None:
        host, zones = self._host, self.zones
        spills, home = host.session.spills.folder, host.settings.home
        zones.update({"/": "read", _PROC: "hidden"})
        zones[self.workspace] = "write" if self._mode == "workspace-write" else "read"
        if not inside(self.workspace, spill_root := _real(host, spills.parent)):
            zones[spill_root] = "hidden"
        zones[_real(host, home)] = "hidden"
        for path in (spills, home / "skills", home / "AGENTS.md"):
            zones[_real(host, path)] = "read"
        temp = scratch(host)
        zones.update({str(temp.root): "hidden", str(temp.tmpdir): "write", str(temp.tmp): "write"})
        for path in host.settings.files:
            zones[_real(host, path)] = "hidden"

    def _is_linked_to_settings(self, path: str) -> bool:
        settings = self._host.settings
        with suppress(OSError):
            found = Path(path).stat()
            if found.st_nlink > 1 and not Path(path).is_dir() and _PROC in self.zones:
                profiles = settings.home.glob("profiles/*")
                files = (*settings.files, settings_file(settings.home), *profiles)
                return any(file.exists() and os.path.samestat(found, file.stat()) for file in files)
        return False


def scratch(host: Host) -> Scratch:
    shared = _real(host, Path(host.settings.environment.get("TMPDIR") or "/tmp"))
    return Scratch(shared, host.session)


def inside(path: str, folder: str) -> bool:
    if sys.platform == "darwin":  # its file systems ignore case
        path, folder = path.casefold(), folder.casefold()
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _real(host: Host, path: Path) -> str:
    """Resolved once for each agent: a link that a tool makes later must not move a zone."""
    known = _resolved.setdefault(host, {})
    if path not in known:
        known[path] = os.path.realpath(path)
    return known[path]
