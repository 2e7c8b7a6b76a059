"""How to open an agent, and how a submission ended."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from lowtide.config.settings import Patch, Settings
from lowtide.plugins import Host
from lowtide.plugins.permissions import Asker, Mode


class Options(Struct, kw_only=True, frozen=True):
    workspace: Path | None = None  # default: the current folder
    home: Path | None = None
    profile: str | None = None
    patches: Sequence[Patch] = ()
    model: str | None = None  # default: the session's, or the first listed
    session: str | None = None
    resume: bool = False  # the workspace's latest session
    permission_mode: Mode = "workspace-write"
    ask: Asker | None = None  # None: what needs approval is refused
    max_steps: int | None = None  # in one turn
    max_cost: float | None = None  # USD in one turn
    plugins: Sequence[Callable[[Host], None]] = ()  # set up after those of the settings
    # Makes this a subagent, with the parent's settings, workspace, model and permissions.
    parent: Host | None = None

    def settings(self) -> Settings:
        return Settings(self.profile, self.patches, home=self.home, extended=bool(self.plugins))


class Outcome(Struct, frozen=True):
    """`text` is the answer, a command's output, or what went wrong."""

    text: str
    status: Literal["done", "interrupted", "failed"] = "done"
