"""How to open an agent."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from lowtide.config import grants
from lowtide.config.settings import Patch, Settings
from lowtide.plugins import Host
from lowtide.plugins.commands import Questioner
from lowtide.plugins.permissions import Asker, Mode


class Options(Struct, kw_only=True, frozen=True):
    workspace: Path | None = None  # default: the current folder
    home: Path | None = None
    profile: str | None = None
    patches: Sequence[Patch] = ()
    model: str | None = None  # default: the session's, or the first listed
    session: str | None = None
    resume: bool = False  # the workspace's latest session
    here: bool = False  # resume `session` in this workspace, though it worked in another
    permission_mode: Mode | None = None  # default: as the session was, but never full access
    allow_hosts: Sequence[str] = ()  # reached without asking
    ask: Asker | None = None  # None: what needs approval is refused
    question: Questioner | None = None  # None: commands do without the user's answers
    prompt_waits: bool = False  # the first prompt is known, and is submitted at once
    max_steps: int | None = None  # in one turn
    max_cost: float | None = None  # USD in one turn
    plugins: Sequence[Callable[[Host], None]] = ()  # set up after those of the settings

    def settings(self) -> Settings:
        settings = Settings(self.profile, self.patches, home=self.home, extended=bool(self.plugins))
        if self.allow_hosts:
            grants.allow_hosts(settings, self.allow_hosts)
        return settings
