"""The one gate that every call passes, whoever wrote its tool."""

from msgspec import structs

from lowtide.core import calls
from lowtide.core.errors import ToolError
from lowtide.core.events import Call
from lowtide.plugins import Approval, Tool, ToolCall, Veto
from lowtide.plugins.permissions import Declined
from lowtide.tools.access import Access


async def admit(tool: Tool, call: ToolCall, written: Call) -> None:
    """Return if `call` may run: no plugin vetoes it, and the mode or the user allows it."""
    for host in filter(None, (call.host.parent, call.host)):
        if isinstance(verdict := await host.decide("before_tool", call), Veto):
            raise Declined(f"Refused: {verdict.reason}")
    if approval := _path_approval(tool, call, written):
        await _require(approval, tool, call)
    if tool.approval:
        approval = await tool.approval(call.arguments, call)
    else:
        approval = _by_kind(tool, call, written)
    if approval:
        await _require(approval, tool, call)


def _path_approval(tool: Tool, call: ToolCall, written: Call) -> Approval | None:
    """What to ask about the file that the call declares, if anything. This sets `call.path`."""
    declared = tool.declared
    if declared.kind not in ("read", "edit") or not declared.argument:
        return None
    if not isinstance(given := calls.arguments(written).get(declared.argument), str):
        return None
    access = Access(call.host)
    call.path = access.resolve(given)
    ask = access.to_write if declared.kind == "edit" else access.to_read
    return ask(call.path, tool.name)


def _by_kind(tool: Tool, call: ToolCall, written: Call) -> Approval | None:
    """What to ask about a call of which only the declaration is known."""
    kind, scope = call.effect.kind, f"calls of {tool.name}"
    if kind == "run":
        action = call.effect.command or written.arguments
        reason = f"{tool.name} runs commands outside the sandbox"
        return Approval(tool.name, action, reason, scope, cause="unconfined", subject=tool.name)
    if kind != "read" and not call.path and call.host.permissions.mode == "read-only":
        reason = f"the mode is read-only, and {tool.name} may change things"
        remedy = "Run with --permission-mode workspace-write to allow it."
        return Approval(
            tool.name,
            written.arguments,
            reason,
            scope,
            remedy=remedy,
            cause="read-only",
            subject=tool.name,
        )
    return None


async def _require(approval: Approval, tool: Tool, call: ToolCall) -> None:
    permissions = call.host.permissions
    if tool.preview and permissions.ask and not permissions.covers(approval):
        try:
            approval = structs.replace(approval, hunks=await tool.preview(call.arguments, call))
        except ToolError:
            # A call that must fail asks nobody, unless its error would tell what a key file holds.
            if approval.cause != "credentials":
                raise
    await permissions.require(structs.replace(approval, call=call.id))
