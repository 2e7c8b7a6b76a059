"""What a plugin is written against.

A plugin is a module with `setup(host, settings)`, and optionally a `Section` named `Settings`.
"""

from lowtide.context.intake import Output
from lowtide.core.errors import ToolError
from lowtide.core.events import Declared
from lowtide.core.section import Section
from lowtide.plugins.commands import Choice, Command, Prefill, Prompt, Question
from lowtide.plugins.hooks import Continue, Stop, Veto
from lowtide.plugins.host import Host, Task, Tool, ToolCall, within_mode
from lowtide.plugins.permissions import Approval, Denial

__all__ = [
    "Approval",
    "Choice",
    "Command",
    "Continue",
    "Declared",
    "Denial",
    "Host",
    "Output",
    "Prefill",
    "Prompt",
    "Question",
    "Section",
    "Stop",
    "Task",
    "Tool",
    "ToolCall",
    "ToolError",
    "Veto",
    "within_mode",
]
