"""The row `permissions`: what the user allows in every project, beyond the permission mode."""

import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, structs

from lowtide.config.settings import Settings
from lowtide.core.addresses import HostPattern
from lowtide.core.errors import UsageError
from lowtide.core.section import Section

_ROW = "permissions"


class Grants(Section):
    """What tools may do without asking, beyond the permission mode."""

    allow_hosts: Annotated[
        list[str],
        Meta(description="Hosts for commands and `web_fetch`, written as for `--allow-host`."),
    ] = []
    writable: Annotated[
        list[str], Meta(description="More folders to write in, such as `~/.m2`. Not in read-only.")
    ] = []
    readable: Annotated[
        list[str], Meta(description="Credential files or folders not to hide, such as `~/.npmrc`.")
    ] = []
    pass_env: Annotated[
        list[str], Meta(description="Secret variables that commands get. `AWS_*` is a pattern.")
    ] = []

    def __post_init__(self) -> None:
        for entry in self.allow_hosts:
            HostPattern.parse(entry)
        for path in (*self.writable, *self.readable):
            # A relative path would mean another folder in each project.
            if "\0" in path or not (path == "~" or path.startswith(("/", "~/"))):
                raise ValueError(f"`{path}` is not a whole path. Begin it with / or ~/")
        if any(re.search(r"[\s,，=]", name) for name in self.pass_env):  # unquoted: it may be a key
            raise ValueError("each entry of passEnv is one name or pattern, such as AWS_*")


def granted(settings: Settings) -> Grants:
    return settings.section(Grants) or Grants()


def allow_hosts(settings: Settings, hosts: Sequence[str]) -> None:
    """Add the hosts of `--allow-host` to those of the files."""
    grants = granted(settings)
    try:
        for entry in hosts:
            HostPattern.parse(entry)
    except ValueError as error:
        raise UsageError(f"--allow-host: {error}.") from None
    wider = structs.replace(grants, allow_hosts=[*grants.allow_hosts, *hosts])
    settings.rows[_ROW] = structs.replace(settings.rows[_ROW], settings=wider, enabled=True)
