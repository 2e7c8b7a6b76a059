"""Letting the user's browser reach a server that runs in the sandbox."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from lowtide.core.errors import UsageError
from lowtide.core.phrase import Phrase, Text, joined
from lowtide.plugins import Approval, Command, Host
from lowtide.plugins.permissions import Declined

if TYPE_CHECKING:
    from lowtide.tools.sandbox.network import Network


async def offer(
    host: Host, network: "Network", port: int, command: str
) -> tuple[str, Callable[[], None] | None]:
    """Ask to open `port` for a job. Return what to tell the model, and what closes it again."""
    if not network.is_private or port in network.published:
        return str(_opened(network, port)), None
    asked = Approval(
        tool="bash",
        action=command,
        reason=f"it would open the sandbox's port {port} to this machine's programs",
        scope=f"opening port {port}",
        cause="port",
        subject=str(port),
        always=f"opening port {port} in this project",
    )
    try:
        await host.permissions.require(asked)
    except Declined:
        return f"Your commands reach port {port}, but the user has not opened it to theirs.", None
    return str(_opened(network, port)), lambda: network.withdraw(port)


def command(host: Host, open_network: Callable[[], Awaitable["Network"]]) -> Command:
    async def ports(argument: str) -> Text:
        *verb, number = argument.split() or [""]
        if argument and not (verb in ([], ["close"]) and _is_port(number)):
            raise UsageError(
                "Give a port from 1 to 65535, as in /ports 3000 or /ports close 3000.",
                code="usage",
                usage="/ports [close] 1-65535",
            )
        network = None if host.permissions.mode == "full-access" else await open_network()
        if network is None or not network.is_private:
            return Phrase("Commands use this machine's own localhost, so every port is open.")
        if verb:
            network.withdraw(int(number))
        elif number:
            network.publish(int(number))
        lines = [_opened(network, port) for port in network.published]
        return joined(lines) if lines else Phrase("No port is open. /ports 3000 opens one.")

    summary = "Open a port of the sandbox to your browser, or list the open ones"
    return Command("ports", summary, ports, "[[close] PORT]")


def _is_port(text: str) -> bool:
    return text.isdecimal() and len(text) <= 5 and 0 < int(text) < 65536


def _opened(network: "Network", port: int) -> Phrase:
    return Phrase(
        "Port {port} is open on this machine at http://localhost:{local}",
        port=port,
        local=network.publish(port),
    )
