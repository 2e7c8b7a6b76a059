"""Host names and addresses: which are public, and which the user has listed."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from msgspec import Struct

Address = IPv4Address | IPv6Address

LOOPBACK = IPv4Address("127.0.0.1")
_NAT64 = ip_network("64:ff9b::/96")
_NAME = r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,60}"
_WITH_PORT = r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:]+))(?::(?P<port>[0-9]{1,5}))?"


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[12:]) if address in _NAT64 else None
        if inner := inner or address.ipv4_mapped or address.sixtofour:
            return is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


def host_name(given: str) -> str:
    """The one spelling of a name or an address. Raises `ValueError` if it is neither."""
    with suppress(ValueError):
        if "%" not in given:  # an IPv6 zone may be any text
            return str(ip_address(given))
    name = given.removesuffix(".").encode("idna").decode().lower()
    if not re.fullmatch(_NAME, name):
        raise ValueError(f"{given!r} is not a host name")
    with suppress(OSError):  # the resolver would read 2130706433 and 0x7f.1 as addresses
        return socket.inet_ntoa(socket.inet_aton(name))
    return name


def address_of(name: str) -> Address | None:
    """The address that `name` stands for without a look-up."""
    if name == "localhost" or name.endswith(".localhost"):
        return LOOPBACK
    try:
        return ip_address(name)
    except ValueError:
        return None


class HostPattern(Struct, frozen=True):
    """A name, `*.name`, `*`, an address or a network. All but a network may have a port."""

    name: str = ""
    network: IPv4Network | IPv6Network | None = None
    port: int | None = None

    @classmethod
    def parse(cls, entry: str) -> "HostPattern":
        with suppress(ValueError):
            return cls(network=ip_network(entry, strict=False))
        with suppress(ValueError):
            if found := re.fullmatch(_WITH_PORT, entry):
                port = int(found["port"]) if found["port"] else None
                if port is None or 0 < port < 65536:
                    return cls._of(found["bracketed"] or found["plain"], port)
        raise ValueError(
            f"`{entry}` is not a host. Write it like pypi.org, *.npmjs.org, localhost:5432 "
            "or 10.0.0.0/8"
        )

    @classmethod
    def _of(cls, host: str, port: int | None) -> "HostPattern":
        if host == "*":
            return cls(name=host, port=port)
        if host.startswith("*."):
            return cls(name=f"*.{host_name(host[2:])}", port=port)
        if address := address_of(name := host_name(host)):
            return cls(network=ip_network(address), port=port)
        return cls(name=name, port=port)

    def has_name(self, name: str, port: int) -> bool:
        if self.network:
            return (address := address_of(name)) is not None and self.has_address(address, port)
        fits = name.endswith(self.name[1:]) if self.name.startswith("*") else name == self.name
        return fits and self.port in (None, port)

    def has_address(self, address: Address, port: int) -> bool:
        return self.network is not None and address in self.network and self.port in (None, port)

    @property
    def is_loopback(self) -> bool:
        return self.network is not None and self.network.is_loopback
