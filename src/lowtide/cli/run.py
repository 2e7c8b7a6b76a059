"""`lowtide run`: one turn, with nobody to ask."""

import sys
from typing import Any

import click

from lowtide.agent.agent import Agent
from lowtide.agent.narration import narrate
from lowtide.agent.options import Options
from lowtide.cli.options import agent_options, json_option
from lowtide.cli.output import show, show_json
from lowtide.cli.running import until_signalled
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.events import Checkpoint
from lowtide.core.live import Emit, Live
from lowtide.core.outcome import Outcome
from lowtide.core.text import inert

_LONGEST_TASK = 256 << 20


@click.command()
@click.argument("task")
@agent_options
@json_option
def command(task: str, as_json: bool, **options: Any) -> None:
    """Run one turn and print the answer. TASK is a prompt, a /command, or - for stdin.

    With --json, print each event as a line, and last a line of type `outcome`.
    """
    if task == "-":
        task = _from_stdin()
    listener = _print_event if as_json else _print_line
    outcome, session = until_signalled(_run(task, Options(**options), listener), on_interrupt=True)
    if as_json:
        ending = {"status": outcome.status, "text": outcome.text, "session": session}
        show_json({"type": "outcome", **ending}, indent=-1)
    if outcome.status == "failed":
        raise LowtideError(outcome.text)
    if not as_json:
        show(outcome.text)


async def _run(task: str, options: Options, listener: Emit) -> tuple[Outcome, str]:
    async with await Agent.open(options, listener) as agent:
        if header := agent.session.view.header:
            listener(header)  # so that a reader of the stream has the session's id early
        return await agent.submit(task), agent.session.id


def _from_stdin() -> str:
    data = sys.stdin.buffer.read(_LONGEST_TASK + 1)
    if len(data) > _LONGEST_TASK:
        raise UsageError("The task is over 256 MiB. Save it as a file, and name that in the task.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(
            f"The task is not UTF-8 at byte {error.start}. Convert it first."
        ) from None


def _print_event(event: Live) -> None:
    show_json(event, indent=-1)


def _print_line(event: Live) -> None:
    answers_a_command = isinstance(event, Checkpoint) and event.reason in ("manual", "edited")
    if not answers_a_command and (line := narrate(event)):
        click.echo(inert(line), err=True)
