"""A session's network: its loopback, and the ports that lead in or out. Subagents share it."""

import asyncio
from collections.abc import Sequence
from functools import partial

from lowtide.core.addresses import HostPattern
from lowtide.tools.sandbox.loopback import Listener, Loopback, PrivateLoopback, join

_MACHINE = Loopback()
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_FOR_NODE = {
    "NODE_USE_ENV_PROXY": "1",
    # Or npm spends 70 s, in silence, on a port that only the user can open.
    "npm_config_fetch_retry_mintimeout": "1000",
    "npm_config_fetch_retry_maxtimeout": "3000",
}


class Network:
    """`listed` are the user's allowed hosts, of which those on the machine's loopback count."""

    def __init__(self, loopback: Loopback, listed: Sequence[HostPattern]) -> None:
        self.loopback = loopback
        self.published: dict[int, Listener] = {}  # by the port within
        ports = {pattern.port for pattern in listed if pattern.is_loopback}
        self._whole_machine = None in ports
        self._let_in: list[Listener] = []
        if self.is_private:
            for port in filter(None, ports):
                try:
                    self._let_in.append(loopback.listen(partial(_relay, _MACHINE, port), port))
                except PermissionError:  # a port under 1024, which HTTP still reaches by proxy
                    self._whole_machine = True

    @property
    def is_private(self) -> bool:
        return isinstance(self.loopback, PrivateLoopback)

    def variables(self, proxy_port: int) -> dict[str, str]:
        """What sends a command's connections to its proxy."""
        variables = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{proxy_port}")
        variables["no_proxy"] = "" if self._whole_machine else "localhost,127.0.0.1,::1,0.0.0.0"
        upper = {name.upper(): value for name, value in variables.items()}
        return variables | upper | _FOR_NODE

    def publish(self, port: int) -> int:
        """Let the machine's programs reach `port`. Return the port at which they do."""
        if not self.is_private:
            return port
        if port not in self.published:
            inward = partial(_relay, self.loopback, port)
            if any(listener.port == port for listener in self._let_in):
                return port  # it is the machine's own
            try:
                self.published[port] = _MACHINE.listen(inward, port)
            except OSError:  # taken, or under 1024
                self.published[port] = _MACHINE.listen(inward)
        return self.published[port].port

    def withdraw(self, port: int) -> None:
        if listener := self.published.pop(port, None):
            listener.close()

    def close(self) -> None:
        for listener in (*self.published.values(), *self._let_in):
            listener.close()
        self.loopback.close()


async def _relay(
    to: Loopback, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    await join((reader, writer), await to.connect(port))
