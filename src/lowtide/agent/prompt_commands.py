"""`/init` and `/review`: commands that only send a prompt. A command of yours may replace each."""

from lowtide.core.prompts import prompt
from lowtide.plugins import Command, Host, Prompt


def setup(host: Host, settings: object) -> None:
    async def init(focus: str) -> Prompt:
        return Prompt(f"{prompt('command-init')}\n\n{focus}".rstrip())

    async def review(target: str) -> Prompt:
        return Prompt(prompt("command-review", target=target or prompt("command-review-default")))

    for command in (
        Command("init", "Write an AGENTS.md for this project", init, "[FOCUS]", kind="prompt"),
        Command("review", "Review changes for faults", review, "[WHAT]", kind="prompt"),
    ):
        host.add_command(command)
