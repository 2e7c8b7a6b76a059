"""A coding-agent harness for long sessions, built around its context budget."""

# Every launch imports this module, so it imports nothing until a name is asked for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from lowtide.api.agent import Agent, Answer, RunFailed, run
    from lowtide.api.context import Context, SummaryRequest
    from lowtide.api.functions import tool
    from lowtide.core.errors import LowtideError, ToolError
    from lowtide.core.live import Delta
    from lowtide.core.prices import Prices
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'lowtide' has no attribute {name!r}")
        return getattr(import_module(f"lowtide.{_HOMES[name]}"), name)


_HOMES = {
    **dict.fromkeys(("Agent", "Answer", "RunFailed", "run"), "api.agent"),
    **dict.fromkeys(("Context", "SummaryRequest"), "api.context"),
    **dict.fromkeys(("LowtideError", "ToolError"), "core.errors"),
    "tool": "api.functions",
    "Delta": "core.live",
    "Prices": "core.prices",
}
__all__ = [
    "Agent",
    "Answer",
    "Context",
    "Delta",
    "LowtideError",
    "Prices",
    "RunFailed",
    "SummaryRequest",
    "ToolError",
    "run",
    "tool",
]
