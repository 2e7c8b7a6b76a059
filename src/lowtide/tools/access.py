"""Where tools may read and write. The file tools and the sandbox follow this one map."""

import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

from lowtide.config.settings import settings_file
from lowtide.plugins import Approval, Host, ToolError
from lowtide.plugins.permissions import Mode
from lowtide.tools import lookalike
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

    def resolve(self, given: str) -> str:
        """The real path that `given` stands for, unless tools may not see it."""
        if "\0" in given:
            raise ToolError("A path cannot hold a NUL character.")
        named = self._host.workspace / os.path.expanduser(given)  # noqa: PTH111 - Path's may raise
        if self._mode != "full-access":
            named = scratch(self._host).find(named)
        named = self._host.session.spills.restore(named)
        if not self.hides(os.path.realpath(named)):
            named = lookalike.on_disk(named)
        if self.hides(path := os.path.realpath(named)):
            raise ToolError(
                f"Refused: {given} may hold keys, lowtide's settings or other sessions. "
                "Only --permission-mode full-access opens it."
            )
        return path

    def to_read(self, path: str, tool: str) -> Approval | None:
        """What to ask before a tool reads at a path that `resolve` gave."""
        return None

    def to_write(self, path: str, tool: str) -> Approval | None:
        """What to ask before a tool writes at a path that `resolve` gave."""
        in_workspace, folder = inside(path, self.workspace), str(Path(path).parent)
        ask = partial(Approval, tool, path)
        if in_workspace and ".git" in self.name(path).lower().split("/"):
            reason = "git runs what its own files tell it to"
            return ask(reason, "writes inside .git", cause="git-folder")
        if self._mode == "read-only" and in_workspace:
            remedy = "Run with --permission-mode workspace-write to allow it."
            return ask("the mode is read-only", "writes inside the workspace", remedy, "read-only")
        if self._mode == "read-only" or self.level(path) != "write":
            reason = f"{path} is outside the folders that this mode may write"
            return ask(reason, f"writes in {folder}", cause="outside-workspace", subject=folder)
        return None

    async def searchable(self, given: str, tool: str) -> str:
        """The real path of a search's root, once it may be read. A search declares no file."""
        if approval := self.to_read(path := self.resolve(given), tool):
            await self._host.permissions.require(approval)
        return path

    def name(self, path: str) -> str:
        """`path` as the model is shown it."""
        return path.removeprefix(f"{self.workspace}/")

    def _restrict(self) -> None:
        host, zones = self._host, self.zones
        spills, home = host.session.spills, host.settings.home
        stored = [*spills.folders, *(spills.parent.folders if spills.parent else ())]
        zones.update({"/": "read", _PROC: "hidden"})
        zones[self.workspace] = "write" if self._mode == "workspace-write" else "read"
        for spill_root in {_real(host, folder.parent) for folder in stored}:
            if not inside(self.workspace, spill_root):
                zones[spill_root] = "hidden"
        zones[_real(host, home)] = "hidden"
        for path in (*stored, home / "skills", home / "AGENTS.md"):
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
