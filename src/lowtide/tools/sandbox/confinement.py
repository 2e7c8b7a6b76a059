"""A session's sandbox: what its commands share, and how each is confined."""

import asyncio
import os
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

from lowtide.config.secrets import has_secret_name, secrets_in
from lowtide.plugins import Host
from lowtide.store.files import replacing
from lowtide.tools import env_files, process
from lowtide.tools.access import Access, Level, scratch
from lowtide.tools.credentials import user_home
from lowtide.tools.hosts import Hosts
from lowtide.tools.process import Launch
from lowtide.tools.sandbox import bubblewrap, caches, git, seatbelt, trial, zones
from lowtide.tools.sandbox.history import HistoryCopy
from lowtide.tools.sandbox.links import Links
from lowtide.tools.sandbox.loopback import PrivateLoopback
from lowtide.tools.sandbox.network import Network
from lowtide.tools.sandbox.proxy import Proxy
from lowtide.tools.sandbox.seccomp import socket_filter
from lowtide.tools.scratch import TMP

_SWEEP_SECONDS = 0.2
_MENDED = "The command deleted the git history in {folder}, so lowtide has put it back."
_RELINKED = "The command replaced {link}, a link to lowtide's settings, so lowtide has put it back."


class Sandbox:
    """Subagents use their parent's, each within its own mode."""

    def __init__(self, host: Host, *, network: bool, unix_sockets: bool) -> None:
        self._host, self._open_network, self._unix_sockets = host, network, unix_sockets
        self.programs = trial.Programs(host.environment, Access(host).workspace)
        self._network: Network | None = None  # there once the sandbox is known to work
        self._preparing = asyncio.Lock()
        self._history: HistoryCopy | None = None
        self._links = Links(host.settings.files)
        self._writers = 0  # the running commands that can write in the repository
        self._caches: dict[Path, dict[str, str]] = {}
        self._stand_ins: dict[str, str] | None = None

    async def open(self) -> Network:
        """Raises `NoSandbox`. It is tried again each time, since the user may have mended it."""
        async with self._preparing:
            loopback = self._network and self._network.loopback
            if self._network and isinstance(loopback, PrivateLoopback) and not loopback.alive:
                self._network.close()
                self._network = None
            if self._network is None:
                listed = Hosts(self._host).listed
                loopback = await trial.open_loopback(self.programs, shared=self._open_network)
                self._network = Network(loopback, listed)
            return self._network

    def close(self) -> None:
        if self._network:
            self._network.close()
        if self._history:
            self._history.close()

    @asynccontextmanager
    async def confine(
        self, host: Host, plain: Launch, *, command: str, access: Access, notes: list[str]
    ) -> AsyncIterator[tuple[Launch, Proxy | None]]:
        """`plain` is how `command` would run with no sandbox. `notes` are for the model."""
        network = await self.open()
        repository = self._repository(access)
        with ExitStack() as stack:
            if repository:
                async with self._preparing:
                    await self._keep_history(repository, notes)
                    stack.callback(self._guard(repository, notes))
            links = [link for link in self._links.intact() if access.level(str(link)) == "write"]
            stack.callback(self._mend_links, links, notes)
            cache, to_caches = self._cache(host, access)
            variables, proxy = {**plain.environment, **to_caches}, None
            if not self._open_network:
                proxy = Proxy(host, command, network.loopback, notes)
                stack.callback(proxy.close)
                listener = network.loopback.listen(proxy.serve)
                stack.callback(listener.close)
                variables |= network.variables(listener.port)
            kept = [self._history.copy] if self._history else []
            mapped = zones.for_command(
                access, repository=repository, cache=cache, read_only=kept, links=links
            )
            named = "\n".join([command, *variables.values(), *access.zones])
            wrapper, handed = self._wrapper(host, access, mapped, named)
            argv = [*network.loopback.entrance(), *wrapper, *plain.argv]
            yield Launch(argv, plain.cwd, variables, handed), proxy

    def _wrapper(
        self, host: Host, access: Access, mapped: list[tuple[str, Level]], named: str
    ) -> tuple[list[str], bytes]:
        """The words before the command, and the system-call filter that they refer to."""
        program = self.programs.require(trial.MECHANISM)
        if sys.platform == "darwin":
            text = seatbelt.profile(
                mapped, network=self._open_network, unix_sockets=self._unix_sockets
            )
            return [program, "-p", text], b""
        shared = TMP in access.zones or access.level(TMP) != "read" or Path(TMP).is_symlink()
        tmp = [] if shared else scratch(host).mounts(named)
        words = [program, *bubblewrap.arguments(mapped, tmp=tmp, stand_ins=self._npm_settings())]
        if not self._unix_sockets and (handed := socket_filter()):
            return [*words, "--seccomp", process.FD], handed
        return words, b""

    def _repository(self, access: Access) -> git.Repository | None:
        """The one that a command may commit to."""
        if access.level(access.workspace) != "write":
            return None
        home = Path(os.path.realpath(user_home(self._host.environment)))
        found = git.find(Path(access.workspace), home)
        return found if found and access.level(str(found.common)) != "hidden" else None

    async def _keep_history(self, repository: git.Repository, notes: list[str]) -> None:
        if self._writers:
            self._mend(notes)
        if self._history is None or self._history.repository != repository:
            if self._history:
                self._history.close()
            self._history = HistoryCopy(repository, self._host.session.path.with_name("git-copy"))
        if self._history.is_stale:
            await asyncio.to_thread(self._history.renew, quiet=not self._writers)

    def _guard(self, repository: git.Repository, notes: list[str]) -> Callable[[], None]:
        """Watch over the repository while a command runs. Return what ends that.

        A new `commondir` would point git at other hooks and settings. A mount cannot guard a file
        that is absent, and git itself never makes this one, so it is removed on sight.
        """
        timer: asyncio.TimerHandle
        pointer, loop = repository.common / "commondir", asyncio.get_running_loop()
        is_the_users = not self._writers and os.path.lexists(pointer)

        def sweep() -> None:
            if not is_the_users:
                with suppress(OSError):
                    pointer.unlink()

        def watch() -> None:
            nonlocal timer
            sweep()
            timer = loop.call_later(_SWEEP_SECONDS, watch)

        def end() -> None:
            self._writers -= 1
            timer.cancel()
            self._mend(notes)
            sweep()

        timer = loop.call_later(_SWEEP_SECONDS, watch)
        self._writers += 1
        return end

    def _mend(self, notes: list[str]) -> None:
        if self._history and self._history.mend(quiet=not self._writers):
            notes.append(said := _MENDED.format(folder=self._history.repository.common))
            self._host.warn(said, code="history-restored")

    def _mend_links(self, links: list[Path], notes: list[str]) -> None:
        for link in self._links.mend(links):
            notes.append(said := _RELINKED.format(link=link))
            self._host.warn(said, code="link-restored", link=str(link))

    def _cache(self, host: Host, access: Access) -> tuple[Path, dict[str, str]]:
        """The folder that holds the caches, and the variables that lead into it."""
        if host.permissions.mode == "read-only":  # what it leaves must reach no later install
            folder = scratch(host).tmpdir
            inner = folder / ".cache"
        else:
            folder = inner = Path(access.cache)
        if inner not in self._caches or not inner.is_dir():
            self._caches[inner] = caches.prepare(inner, host.environment)
        ours, theirs = self._caches[inner], host.environment

        def is_usable(name: str) -> bool:
            """The user's own choice stands if it leads to a folder that commands can write."""
            return access.level(os.path.realpath(Path(access.workspace, theirs[name]))) == "write"

        return folder, {k: v for k, v in ours.items() if not (theirs.get(k) and is_usable(k))}

    def _npm_settings(self) -> dict[str, str]:
        """`~/.npmrc` names the user's registry beside their token. Commands get all but that."""
        if self._stand_ins is None:
            real, self._stand_ins = user_home(self._host.environment) / ".npmrc", {}
            if lines := env_files.read(real).splitlines():
                plain = (line for line in lines if not _holds_secret(line))
                with replacing(copy := self._host.session.path.with_name("npmrc")) as file:
                    file.write("".join(f"{line}\n" for line in plain).encode())
                self._stand_ins[os.path.realpath(real)] = str(copy)
        return self._stand_ins


def _holds_secret(line: str) -> bool:
    name = re.split(r"[/:]", line.partition("=")[0])[-1]
    return has_secret_name(name) or bool(secrets_in(line))
