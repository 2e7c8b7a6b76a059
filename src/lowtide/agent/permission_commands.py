"""The slash command that shows and changes what the agent may do without asking."""

from lowtide.agent.runtime import Runtime
from lowtide.config.document import suggest
from lowtide.core.errors import UsageError
from lowtide.plugins import Command
from lowtide.plugins.permissions import MODES


def commands(agent: Runtime) -> list[Command]:
    async def permissions(wanted: str) -> str:
        if wanted:
            if (mode := next((mode for mode in MODES if mode == wanted), None)) is None:
                raise UsageError(f"There is no mode `{wanted}`. {suggest(wanted, MODES)}")
            agent.permissions.change(mode)
        return "\n".join(
            f"{'*' if mode == agent.permissions.chosen else ' '} {mode}" for mode in MODES
        )

    summary = "Show or set the permission mode"
    return [Command("permissions", summary, permissions, "[MODE]", values=lambda: MODES)]
