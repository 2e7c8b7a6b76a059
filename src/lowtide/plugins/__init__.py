"""What a plugin is written against. The built-in tools and commands use nothing else.

A plugin is a module with `setup(host, settings)`, and optionally a `Section` named `Settings`.
"""

from lowtide.context.intake import Output
from lowtide.core.errors import ToolError
from lowtide.core.section import Section
from lowtide.plugins.host import Command, Host
from lowtide.plugins.permissions import Approval
from lowtide.plugins.tool import Tool, ToolCall

__all__ = ["Approval", "Command", "Host", "Output", "Section", "Tool", "ToolCall", "ToolError"]
