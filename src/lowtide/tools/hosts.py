"""Which hosts may be reached. Sandboxed commands and `web_fetch` follow this one policy."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address

from lowtide.config.grants import granted
from lowtide.core.addresses import Address, HostPattern, address_of, is_public
from lowtide.plugins import Approval, Host, ToolError


class UnknownHost(ToolError):
    """The name has no address."""


async def resolve(name: str) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        raise UnknownHost(f"Cannot find the host {name}: {error.strerror}.") from error
    return [*dict.fromkeys(str(entry[4][0]) for entry in found)]


class Hosts:
    """`private` lists more hosts, which are reached by their names even if they are private."""

    def __init__(self, host: Host, private: Sequence[str] = ()) -> None:
        entries = granted(host.settings).allow_hosts
        self._private = []
        for entry in private:
            with suppress(ValueError):  # it could match nothing
                self._private.append(HostPattern.parse(entry))
        self.listed = [*map(HostPattern.parse, entries), *self._private]

    def approval(self, name: str, port: int, *, tool: str, action: str) -> Approval | None:
        """What to ask first. Not even a look-up may come before, since a name can carry data."""
        if address := address_of(name):
            self._check(name, address, port)
        if any(pattern.has_name(name, port) for pattern in self.listed):
            return None
        return Approval(
            tool=tool,
            action=action,
            reason=f"it would connect to {name}",
            scope=f"connections to {name}",
            remedy=f"Run with --allow-host {name} to allow it.",
            cause="host",
            subject=name,
            always=f"connections to {name} from this project",
        )

    async def addresses(self, name: str, port: int) -> list[Address]:
        """Connect to one of these, and not to the name: a second look-up could give another."""
        given = address_of(name)
        addresses = [given] if given else [ip_address(found) for found in await resolve(name)]
        for address in addresses:
            self._check(name, address, port)
        if name.endswith("localhost") and given:
            addresses.append(ip_address("::1"))
        return addresses

    def _check(self, name: str, address: Address, port: int) -> None:
        if is_public(address) or any(each.has_name(name, port) for each in self._private):
            return
        if not any(pattern.has_address(address, port) for pattern in self.listed):
            where = f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"
            raise ToolError(
                f"Refused: {name} is at {address}, which is not a public address. The user can "
                f"allow it with --allow-host {where}, or under allowHosts in the row permissions."
            )
