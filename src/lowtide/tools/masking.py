"""Masks the secret values of the workspace's `.env` files, and of your variables, in results.

Programs read the real files. Only what comes back from a tool is masked.
"""

import asyncio
import re
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakKeyDictionary

from lowtide.config.secrets import is_secret_variable
from lowtide.core.events import Call
from lowtide.plugins import Host, Output, ToolCall
from lowtide.tools import env_files
from lowtide.tools.env_files import Secret

_QUICK_SEARCH = 2_000  # entries of folders, once a turn
_THOROUGH_SEARCH = 1_000_000  # once a turn at most, when a call speaks of such a file
_MENTION = re.compile(r"(?<![\w)\]])\.env(?:rc)?\b")  # and not `process.env`
_PATH = re.compile(r"[\w./~-]+")
_maskings: WeakKeyDictionary[Host, "Masking"] = WeakKeyDictionary()


def setup(host: Host, settings: object) -> None:
    masking = _maskings[host] = Masking(host)
    host.on("before_turn", masking.forget_search)
    host.on("before_tool", masking.before)
    host.on("after_tool", masking.after)


async def learn(host: Host, command: str) -> None:
    """For a command that is no tool's call, and so fires no hook."""
    if masking := _maskings.get(host):
        await masking.learn(command)


class Masking:
    def __init__(self, host: Host) -> None:
        self._workspace, self._redactor = host.workspace, host.session.spills.redactor
        self._environment = host.settings.environment
        self._files: dict[Path, tuple[int, int] | None] = {}  # each one's time and size when read
        self._searched = 0  # the limit of this turn's widest search
        self._public: set[str] = set()  # values that the model has in its own words
        self._knows_environment = False

    def forget_search(self, _: object) -> None:
        self._searched = 0

    async def before(self, call: ToolCall) -> None:
        await self.learn(" ".join([call.effect.command or "", *call.effect.read]))

    async def after(self, call: Call, output: Output) -> None:
        """A call may have made such a file, and a search may have come upon one."""
        await self.learn(call.arguments, written=call.arguments)
        if call.name in ("grep", "glob") and isinstance(output.content, str):
            await self.learn(output.content)

    async def learn(self, text: str, *, written: str = "") -> None:
        """Catch up with the files, and with those that `text` names."""
        if not self._knows_environment:
            self._knows_environment = True
            for name, value in self._environment.items():
                if is_secret_variable(name, value):
                    self._mask(env_files.secrets_of_variable(name, value, f"{name}="))
        for path in await self._find(text):
            self._files.setdefault(path, None)
        changed = [path for path in self._files if self._has_changed(path)]
        # A value that an example file has too is a placeholder, and the source may hold it.
        for path in sorted(changed, key=env_files.is_example, reverse=True):
            secrets = list(env_files.secrets_of(env_files.read(path)))
            known = (s for s in secrets if env_files.is_example(path) or s.value in written)
            self._public.update(secret.value for secret in known)
            self._mask(secrets)

    async def _find(self, text: str) -> list[Path]:
        workspace = self._workspace
        words = _PATH.findall(text) if ".env" in text else []
        found = [workspace / word for word in words if env_files.is_env_file(Path(word).name)]
        found = [path for path in [workspace / ".env", *found] if _stamp(path)]
        if words and _MENTION.search(text) and self._searched < _THOROUGH_SEARCH:
            self._searched = _THOROUGH_SEARCH
            found += await asyncio.to_thread(env_files.find, workspace, _THOROUGH_SEARCH)
        elif not self._searched:
            self._searched = _QUICK_SEARCH
            found += env_files.find(workspace, _QUICK_SEARCH)
        return found

    def _has_changed(self, path: Path) -> bool:
        before, self._files[path] = self._files[path], _stamp(path)
        return before != self._files[path]

    def _mask(self, secrets: Iterable[Secret]) -> None:
        redactor, workspace = self._redactor, str(self._workspace)
        for secret in secrets:
            # A password that is also the project's name would take every path with it.
            after = secret.after or (f"{secret.name}=" if secret.value in workspace else "")
            if secret.value not in self._public:
                redactor.add(secret.name, secret.value, after=after)


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size
