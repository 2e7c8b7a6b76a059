"""Where tools may read and write. The file tools and the sandbox follow this one map."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

from lowtide.config.grants import granted
from lowtide.config.settings import settings_file
from lowtide.plugins import Approval, Host, ToolError
from lowtide.plugins.permissions import Mode
from lowtide.plugins.rules import project_key
from lowtide.store.workspace import inside
from lowtide.tools import lookalike
from lowtide.tools.credentials import credential_paths, user_home
from lowtide.tools.scratch import Scratch

Level = Literal["hidden", "read", "write"]

_PROC = "/proc"  # holds each process's environment, and so the keys
_resolved: WeakKeyDictionary[Host, dict[Path, str]] = WeakKeyDictionary()


class Access:
    """The map for a mode, by default the present one. The innermost zone around a path decides.

    A broad workspace, such as `~` or `/`, is read-only until the user agrees or it is `widened`.
    """

    def __init__(self, host: Host, mode: Mode | None = None, *, widened: bool = False) -> None:
        self._host, self._mode = host, mode or host.permissions.mode
        self.workspace = _real(host, host.workspace)
        self.zones: dict[str, Level] = {"/": "write"}
        self.credentials: list[str] = []  # the hidden zones that the user can be asked about
        self.is_broad = False
        if self._mode != "full-access":
            self._restrict(widened=widened)

    @property
    def cache(self) -> str:
        """The folder in which sandboxed commands keep this workspace's caches."""
        home = _real(self._host, self._host.settings.home)
        return f"{home}/cache/{project_key(self._host.workspace)}"

    def level(self, path: str) -> Level:
        return self.zones[self._zone_of(path)]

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
        if self.hides(path := os.path.realpath(named)) and not self._credential_at(path):
            raise ToolError(
                f"Refused: {given} may hold keys, lowtide's settings or other sessions. "
                "Only --permission-mode full-access opens it."
            )
        return path

    def to_read(self, path: str, tool: str) -> Approval | None:
        """What to ask before a tool reads at a path that `resolve` gave."""
        if not (zone := self._credential_at(path)):
            return None
        return Approval(
            tool=tool,
            action=path,
            reason=f"{zone} holds credentials",
            scope=f"reading {zone}",
            remedy="The user can list it under `readable` in the row permissions.",
            cause="credentials",
            subject=zone,
        )

    def to_widen(self, tool: str, action: str) -> Approval | None:
        """What to ask before the workspace counts as writable, if it is too broad for that."""
        if not self.is_broad or self._mode == "read-only":
            return None
        return Approval(
            tool=tool,
            action=action,
            reason=f"the workspace, {self.workspace}, holds files like .bashrc that run elsewhere",
            scope=f"writes anywhere in {self.workspace}",
            remedy="Start in a project, or list it under `writable` in the row permissions.",
            cause="broad-workspace",
            subject=self.workspace,
            always=f"writes anywhere in {self.workspace}, whenever lowtide starts there",
        )

    def to_write(self, path: str, tool: str) -> Approval | None:
        """What to ask before a tool writes at a path that `resolve` gave."""
        in_workspace, folder = inside(path, self.workspace), str(Path(path).parent)
        ask = partial(Approval, tool, path)
        if zone := self._credential_at(path):
            reason = f"{zone} holds credentials"
            return ask(reason, f"writes in {zone}", cause="credentials", subject=zone)
        in_git = ".git" in self.name(path).lower().split("/")
        if in_git and (in_workspace or self.level(path) == "write"):
            reason = "git runs what its own files tell it to"
            return ask(reason, "writes inside .git", cause="git-folder")
        if self._mode == "read-only" and in_workspace:
            remedy = "Run with --permission-mode workspace-write to allow it."
            return ask("the mode is read-only", "writes inside the workspace", remedy, "read-only")
        if self._zone_of(path) == self.workspace and (asked := self.to_widen(tool, path)):
            return asked
        if self._mode == "read-only" or self.level(path) != "write":
            reason = f"{path} is outside the folders that this mode may write"
            return ask(reason, f"writes in {folder}", cause="outside-workspace", subject=folder)
        return None

    async def searchable(self, given: str, tool: str) -> str:
        """The real path of a search's root, once it may be read. A search declares no file."""
        if approval := self.to_read(path := self.resolve(given), tool):
            await self._host.permissions.require(approval)
            self.zones[approval.subject] = "read"
        return path

    def name(self, path: str) -> str:
        """`path` as the model is shown it."""
        return path.removeprefix(f"{self.workspace}/")

    def _zone_of(self, path: str) -> str:
        return max((zone for zone in self.zones if inside(path, zone)), key=len)

    def _credential_at(self, path: str) -> str | None:
        return zone if (zone := self._zone_of(path)) in self.credentials else None

    def _restrict(self, *, widened: bool) -> None:
        host, zones = self._host, self.zones
        spills, home = host.session.spills, host.settings.home
        stored = [*spills.folders, *(spills.parent.folders if spills.parent else ())]
        zones.update({"/": "read", _PROC: "hidden"})
        self._add_grants(widened=widened)
        for spill_root in {_real(host, folder.parent) for folder in stored}:
            if not inside(self.workspace, spill_root):
                zones[spill_root] = "hidden"
        zones[_real(host, home)] = "hidden"
        for path in (*stored, home / "skills", home / "AGENTS.md"):
            zones[_real(host, path)] = "read"
        zones[self.cache] = "read"  # it holds the sources of dependencies
        temp = scratch(host)
        zones.update({str(temp.root): "hidden", str(temp.tmpdir): "write", str(temp.tmp): "write"})
        for path in host.settings.files:
            zones[_real(host, path)] = "hidden"

    def _add_grants(self, *, widened: bool) -> None:
        """The workspace, the user's credentials, and what the row `permissions` says of both."""
        host, zones, grants = self._host, self.zones, granted(self._host.settings)
        user = user_home(host.settings.environment)
        writable = [_real(host, _expanded(path, user)) for path in grants.writable]
        readable = [_real(host, _expanded(path, user)) for path in grants.readable]
        is_listed = any(inside(self.workspace, folder) for folder in writable)
        self.is_broad = inside(_real(host, user), self.workspace) and not (widened or is_listed)
        zones[self.workspace] = "read"
        if self._mode == "workspace-write":
            zones.update(dict.fromkeys(writable, "write"))
            zones[self.workspace] = "read" if self.is_broad else "write"
        for path in credential_paths(host.settings.environment):
            zone = _real(host, Path(path))
            is_opened = any(inside(zone, opened) for opened in readable)
            if not is_opened and not inside(self.workspace, zone):
                self.credentials.append(zone)
        zones.update(dict.fromkeys(self.credentials, "hidden"))
        zones.update({path: "read" for path in readable if self._credential_at(path)})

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


def _expanded(path: str, user: Path) -> Path:
    return Path(f"{user}{path[1:]}" if path.startswith("~") else path)


def _real(host: Host, path: Path) -> str:
    """Resolved once for each agent: a link that a tool makes later must not move a zone."""
    known = _resolved.setdefault(host, {})
    if path not in known:
        known[path] = os.path.realpath(path)
    return known[path]
