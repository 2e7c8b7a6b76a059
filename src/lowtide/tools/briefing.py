"""Telling the model its permission mode, and what commands can do in it."""

import sys

from lowtide.config.grants import granted
from lowtide.core.prompts import prompt
from lowtide.plugins import Host
from lowtide.tools.access import Access

_KEY = "permissions"
_PROXIED = "They reach other hosts by $HTTPS_PROXY alone, which asks the user for each new host."
_OWN_LOOPBACK = "They share a localhost, which is not the user's."


def keep_told(host: Host, *, network: bool) -> None:
    """The system prompt has the first state. A note has any later one, so the prefix holds."""
    told: tuple[str, int] | None = None

    def tell() -> None:
        nonlocal told
        view = host.session.view
        note = view.notes.get(_KEY)
        if told != (host.permissions.mode, note.seq if note else 0):
            text = _briefing(host, network=network)
            if note or text not in view.envelope.system:
                host.session.note(text, _KEY)
            note = view.notes.get(_KEY)
            told = (host.permissions.mode, note.seq if note else 0)

    host.on("start", lambda: host.instructions.append(_briefing(host, network=network)))
    host.on("before_step", tell)


def _briefing(host: Host, *, network: bool) -> str:
    mode = host.permissions.mode
    if mode == "full-access":
        return "The permission mode is full-access: there is no sandbox, and nothing asks the user."
    writable, grants = ["$TMPDIR"], granted(host.settings)
    if mode == "workspace-write":
        asks = Access(host).is_broad
        workspace = "the workspace if the user agrees" if asks else "the workspace"
        writable = [workspace, *grants.writable, "their caches", *writable]
    reach = ["They can use the network."] if network else [_PROXIED]
    if not network and sys.platform != "darwin":
        reach.append(_OWN_LOOPBACK)
    if grants.allow_hosts:
        reach.append(f"Allowed hosts: {', '.join(grants.allow_hosts)}.")
    if host.permissions.ask is None:
        reach.append("Nobody can be asked in this run, so all else is refused.")
    return prompt("sandbox", mode=mode, writable=", ".join(writable), reach=" ".join(reach))
