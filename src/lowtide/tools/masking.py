"""Masks the secret values of the workspace's `.env` files, and of your variables, in results.

Programs read the real files. Only what comes back from a tool is masked.
"""

import asyncio
import os
import re
from collections.abc import Awaitable, Iterable
from pathlib import Path
from weakref import WeakKeyDictionary

from lowtide.config.secrets import is_secret_variable
from lowtide.core.encoding import UTF8, decode
from lowtide.core.events import Call
from lowtide.plugins import Host, Output, ToolCall
from lowtide.tools import env_files
from lowtide.tools.credentials import settings_with_secrets
from lowtide.tools.env_files import Secret

_QUICK_SEARCH = 2_000  # entries of folders, once a turn
_THOROUGH_SEARCH = 1_000_000  # before a call that speaks of such a file
_OUTPUT_BYTES = 1 << 18  # in which the names of such files are looked for
_MENTION = r"(?<![\w)\]])\.env(?:rc)?\b"  # and not `process.env`
_PATH = r"[\w./~-]+"
_maskings: WeakKeyDictionary[Host, "Masking"] = WeakKeyDictionary()


def setup(host: Host, settings: object) -> None:
    masking = _maskings[host] = _maskings.get(host.parent or host) or Masking(host)

    def before(call: ToolCall) -> Awaitable[None]:
        return masking.before(" ".join([call.effect.command or "", *call.effect.read]))

    def after(call: Call, output: Output) -> None:
        masking.after(call.arguments, output)

    host.on("before_turn", masking.expire)
    host.on("before_tool", before)
    host.on("after_tool", after)
    host.on("before_compaction", lambda _: masking.before(""))  # a checkpoint may quote files


def of(host: Host) -> "Masking | None":
    """For a command that is no tool's call, and so fires no hook."""
    return _maskings.get(host)


class Masking:
    """Keeps the session's redactor up with the files."""

    def __init__(self, host: Host) -> None:
        self._workspace, self._redactor = host.workspace, host.session.spills.redactor
        self._environment = host.settings.environment
        self._files: dict[Path, tuple[int, int] | None] = {}  # each one's time and size when read
        self._public: set[str] = set()  # values that the model has in its own words
        self._has_begun = self._has_searched = False

    def expire(self, _: object) -> None:
        self._has_searched = False

    async def before(self, asked: str) -> None:
        """`asked` is the command or the path of a call that is about to run."""
        if not self._has_begun:
            self._has_begun = True
            self._learn_from_user()
        found = self._named_in(asked)
        if re.search(_MENTION, asked):
            found += await asyncio.to_thread(env_files.find, self._workspace, _THOROUGH_SEARCH)
        elif not self._has_searched:
            found += env_files.find(self._workspace, _QUICK_SEARCH)
        self._has_searched = True
        self._learn(found, written="")

    def after(self, arguments: str, output: Output) -> None:
        """The call may have made such a file, or come upon one."""
        content = output.content
        if not isinstance(content, str):
            content = decode(content.read(0, _OUTPUT_BYTES), UTF8)
        found = self._named_in(arguments) + self._named_in(content[:_OUTPUT_BYTES])
        if ".env" in arguments and re.search(_MENTION, arguments):
            found += env_files.find(self._workspace, _QUICK_SEARCH)
        self._learn(found, written=arguments)

    def _learn_from_user(self) -> None:
        for name, value in self._environment.items():
            if is_secret_variable(name, value):
                self._mask(env_files.secrets_of_variable(name, value, f"{name}="))
        for path in settings_with_secrets(self._environment):
            secrets = env_files.secrets_of(env_files.read(path))
            # These hold scripts too, where `key=$1` is no secret.
            self._mask(each for each in secrets if not each.after and "$" not in each.value)

    def _named_in(self, text: str) -> list[Path]:
        words = (
            {word for word in re.findall(_PATH, text) if ".env" in word} if ".env" in text else ()
        )
        named = (os.path.expanduser(word) for word in words)  # noqa: PTH111 - Path's may raise
        paths = (self._workspace / word for word in named)
        return [path for path in paths if env_files.is_env_file(path.name) and _stamp(path)]

    def _learn(self, found: list[Path], *, written: str) -> None:
        for path in (self._workspace / ".env", *found):
            self._files.setdefault(path, None)
        changed = [path for path in self._files if self._has_changed(path)]
        # A value that an example file has too is a placeholder, and the source may hold it.
        for path in sorted(changed, key=env_files.is_example, reverse=True):
            secrets = list(env_files.secrets_of(env_files.read(path)))
            known = (s for s in secrets if env_files.is_example(path) or s.value in written)
            self._public.update(secret.value for secret in known)
            self._mask(secrets)

    def _has_changed(self, path: Path) -> bool:
        before, self._files[path] = self._files[path], _stamp(path)
        return before != self._files[path]

    def _mask(self, secrets: Iterable[Secret]) -> None:
        for secret in secrets:
            # A password that is also the project's name would take every path with it.
            is_in_paths = secret.value in str(self._workspace)
            after = secret.after or (f"{secret.name}=" if is_in_paths else "")
            if secret.value not in self._public:
                self._redactor.add(secret.name, secret.value, after=after)


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size
