"""The `mcpServers` settings, in the form that other tools share."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, field

from lowtide.plugins import Section


class Server(Section, omit_defaults=True):
    """A program to start, or a streamable HTTP endpoint."""

    command: Annotated[str | None, Meta(description="The program, for stdio.")] = None
    args: Annotated[list[str | int], Meta(description="Its arguments.")] = []
    env: Annotated[dict[str, str | int], Meta(description="More variables for it.")] = {}
    cwd: Annotated[str, Meta(description="Where it runs, from the workspace.")] = "."
    url: Annotated[str | None, Meta(description="The endpoint, for streamable HTTP.")] = None
    headers: Annotated[dict[str, str], Meta(description="Extra HTTP headers.")] = {}
    type: Annotated[
        Literal[
            "stdio", "http", "local", "http", "remote", "streamable-http", "streamableHttp", "sse"
        ]
        | None,
        Meta(description="`sse` for the old transport. Otherwise `command` or `url` decides."),
    ] = None
    description: Annotated[str, Meta(description="Tells the model what it is for.")] = ""
    auto_approve: Annotated[
        list[str], Meta(description="Tools that run without asking. `*` matches any text.")
    ] = []
    enabled_tools: Annotated[list[str], Meta(description="The tools that the model gets.")] = field(
        default_factory=lambda: ["*"]
    )
    disabled_tools: Annotated[list[str], Meta(description="Tools that it does not.")] = []
    timeout_seconds: Annotated[
        float, Meta(gt=0, description="The longest wait for its start, and for each call.")
    ] = 120
    disabled: Annotated[bool, Meta(description="Keep the entry, and do not use it.")] = False

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("a server has either `command` or `url`. Give it exactly one")

    def allows(self, tool: str) -> bool:
        return _among(tool, self.auto_approve)

    def offers(self, tool: str) -> bool:
        return _among(tool, self.enabled_tools) and not _among(tool, self.disabled_tools)


def _among(tool: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)


class Settings(Section):
    mcp_servers: Annotated[dict[str, Server], Meta(description="Each server, by its name.")] = {}
    search_wait_seconds: Annotated[
        float, Meta(gt=0, description="How long a search waits for a slow server.")
    ] = 10
