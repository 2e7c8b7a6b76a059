import sys
from pathlib import Path

import pytest


@pytest.fixture
def harbour():
    """The settings of the tests' MCP server."""
    return {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_server.py"))]}
