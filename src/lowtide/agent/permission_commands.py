"""The slash command that shows and changes what the agent may do without asking."""

from lowtide.agent.runtime import Runtime
from lowtide.config.errors import suggest
from lowtide.config.grants import granted
from lowtide.core.errors import UsageError
from lowtide.core.phrase import Phrase, Text, joined
from lowtide.plugins import Command
from lowtide.plugins.permissions import MODES
from lowtide.plugins.rules import Rules


def commands(agent: Runtime) -> list[Command]:
    async def permissions(argument: str) -> Text:
        rules = Rules(agent.settings.home, agent.workspace)
        verb, *numbers = argument.split() or [""]
        if verb == "remove":
            _remove(rules, numbers)
        elif argument:
            if (mode := next((mode for mode in MODES if mode == argument), None)) is None:
                raise UsageError(
                    f"There is no mode `{argument}`. {suggest(argument, MODES)}",
                    code="unknown-name",
                    name=argument,
                    choices=MODES,
                )
            agent.permissions.change(mode)
        lines: list[Text] = [
            f"{'*' if mode == agent.permissions.chosen else ' '} {mode}" for mode in MODES
        ]
        if saved := rules.all():
            lines += ["", Phrase("Always allowed in this project (/permissions remove N|all):")]
            lines += (f"{n:>3}  {rule.kind:<7}  {rule.value}" for n, rule in enumerate(saved, 1))
        if hosts := granted(agent.settings).allow_hosts:
            lines += [
                "",
                Phrase("Hosts from --allow-host and the settings: {hosts}", hosts=", ".join(hosts)),
            ]
        return joined(lines)

    summary = "Show or set the permission mode, and list or remove saved rules"
    return [Command("permissions", summary, permissions, "[MODE|remove N]", values=lambda: MODES)]


def _remove(rules: Rules, numbers: list[str]) -> None:
    numbered = {str(number): rule for number, rule in enumerate(rules.all(), 1)}
    if numbers == ["all"]:
        numbers = list(numbered)
    elif not numbers or not all(number in numbered for number in numbers):
        raise UsageError(
            "Name a saved rule by the number that /permissions shows, or say all.",
            code="usage",
            usage="/permissions remove N|all",
        )
    rules.remove([numbered[number] for number in numbers])
