"""A project's `.mcp.json`. It names programs to run, so it counts only once the user trusts it."""

import os
import shlex
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from lowtide.config import document
from lowtide.config.errors import Place, convert
from lowtide.config.mcp_entries import in_our_words
from lowtide.config.secrets import is_secret_variable
from lowtide.core.encoding import decode
from lowtide.core.errors import UsageError
from lowtide.core.text import clean
from lowtide.plugins import Choice, Host, Question
from lowtide.store.files import replacing
from lowtide.tools.mcp.settings import Server, Settings


class ProjectFile:
    """The file as it was when it was read. Trust is for these very bytes, at this path."""

    def __init__(self, host: Host, path: Path) -> None:
        self._host, self.path = host, path
        try:
            with path.open("rb") as file:
                data = file.read(document.MAX_BYTES + 1)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
        self._written = _servers_in(data, path)
        self._digest = sha256(data).hexdigest()
        self._answer = host.settings.home / "trusted" / sha256(bytes(path)).hexdigest()[:16]

    @property
    def trusted(self) -> bool | None:
        """None if the user has not said, or said it of other contents."""
        with suppress(OSError, ValueError):
            digest, trusted = msgspec.json.decode(self._answer.read_bytes(), type=tuple[str, bool])
            return trusted if digest == self._digest else None
        return None

    def trust(self, trusted: bool) -> None:
        with replacing(self._answer) as file:
            file.write(msgspec.json.encode((self._digest, trusted)))

    def servers(self) -> dict[str, Server]:
        """With variables read, but for lowtide's own keys. The file approves no call."""
        host, unset = self._host, list[str]()
        config, warnings = in_our_words({"mcpServers": self._written}, host.environment)
        values = document.expand(config, host.environment, unset)
        for warning in (
            *warnings,
            *(f"{name} is not set, so its key is left out." for name in unset),
        ):
            host.warn(f"{self.path}: {warning}")
        for name in document.variables_in(config):
            if (
                is_secret_variable(name, value := host.environment.get(name, ""))
                and len(value) >= 8
            ):
                host.session.spills.redactor.add(name, value)
        servers = convert(values, Settings, Place(str(self.path))).mcp_servers
        return {name: msgspec.structs.replace(s, auto_approve=[]) for name, s in servers.items()}

    def described(self) -> str:
        """Each server as it is written: all that it would run, and all that it would be given."""
        lines = []
        for name, entry in self._written.items():
            words = (f"{key}={_shown(value)}" for key, value in entry.items())
            line = f"{name}: {' '.join(words)}"
            lines.append("  " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))
        return "\n".join(lines)

    def question(self) -> Question:
        title = (
            f"{self.path} lists MCP servers, which would run outside the sandbox:\n"
            f"{self.described()}\nUse them?"
        )
        choices = [
            Choice("later", "Not now"),
            Choice("trust", "Yes, until the file changes"),
            Choice("never", "No, and do not ask again"),
        ]
        return Question(title, choices, code="trust-mcp")


def _servers_in(data: bytes, path: Path) -> dict[str, dict[str, Any]]:
    if len(data) > document.MAX_BYTES:
        raise UsageError(f"{path} is over 1 MiB, so it is left out.")
    try:
        content = msgspec.json.decode(decode(data), type=dict[str, Any])
        listed = content.get("mcpServers", content.get("servers", content))
        servers = msgspec.convert(listed, dict[str, dict[str, Any]])
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f'{path} is left out: {error}. It should hold {{"mcpServers": {{NAME: {{...}}}}}}.'
        ) from None
    document.parse({"mcpServers": servers}, os.fsdecode(path))  # for the limits of any settings
    return servers


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{shlex.join(map(str, value))}]"
    return clean(value) if isinstance(value, str) else msgspec.json.encode(value).decode()
