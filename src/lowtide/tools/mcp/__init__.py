"""Tools of MCP servers, behind one fixed pair of tools: `mcp_search` and `mcp_call`.

However many tools the servers have, and however they change, the cached prefix stays the same.
No server is started, and the SDK is not imported, until the model uses one of the two.
"""

from pathlib import Path

from lowtide.plugins import Host
from lowtide.tools import guidance
from lowtide.tools.mcp.settings import Settings

__all__ = ["Settings", "setup"]


def setup(host: Host, settings: Settings) -> None:
    places = (folder / ".mcp.json" for folder in reversed(guidance.project_folders(host)))
    project_file = next(filter(Path.is_file, places), None)
    if project_file or any(not server.disabled for server in settings.mcp_servers.values()):
        from lowtide.tools.mcp.plugin import Plugin

        Plugin(host, settings, project_file).register()
