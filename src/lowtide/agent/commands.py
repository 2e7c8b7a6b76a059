"""Finding a slash command, and registering the built-in ones as any plugin would."""

import re

from msgspec import structs

from lowtide.agent import context_commands, model_commands, permission_commands, session_commands
from lowtide.agent.runtime import Runtime
from lowtide.config.errors import suggest
from lowtide.core.errors import UsageError
from lowtide.core.phrase import Phrase, Text, joined
from lowtide.plugins import Command, Host
from lowtide.plugins.commands import Reaction

_CALL = re.compile(r"\s*/([A-Za-z][\w-]*)(?:\s+(.*))?", re.DOTALL)


def find(commands: dict[str, Command], text: str) -> tuple[Command, str] | None:
    """The command that `text` calls and its argument, or None if `text` is a prompt."""
    first, *rest = text.split(maxsplit=1) or [""]
    if first.startswith("/") and (command := commands.get(first[1:])):  # a file's name may be any
        return command, "".join(rest).strip()
    if not (call := _CALL.fullmatch(text)):
        return None
    name, argument = call[1], (call[2] or "").strip()
    advice = suggest(name, commands)
    if argument and not advice.startswith("Did you mean"):
        return None  # such as "/tmp is full"
    raise UsageError(f"There is no command /{name}. {advice}", code="unknown-command", name=name)


def register(agent: Runtime, host: Host) -> None:
    async def show_help(_: str) -> Text:
        calls = {
            c.synopsis: Phrase("{help}", f"/{c.name}", help=c.help) for c in host.commands.values()
        }
        width = max(map(len, calls))
        return joined(joined([call.ljust(width), text], "  ") for call, text in calls.items())

    host.add_command(Command("help", "List the commands", show_help))
    for module in (context_commands, session_commands, model_commands, permission_commands):
        for command in module.commands(agent):
            host.add_command(command if command.usage else _without_argument(command))


def _without_argument(command: Command) -> Command:
    """What the user typed after the name is refused, and not dropped."""

    async def run(argument: str) -> Reaction:
        if argument:
            refusal = f"/{command.name} takes nothing after it. Send the rest by itself."
            raise UsageError(refusal, code="no-argument", name=command.name)
        return await command.run("")

    return structs.replace(command, run=run)
