"""`lowtide run`: one turn, with nobody to ask."""

from typing import Any

import click
from msgspec import structs

from lowtide.agent.agent import Agent
from lowtide.agent.goal_options import goal_command
from lowtide.agent.narration import narrate
from lowtide.agent.options import Options
from lowtide.cli.options import agent_options, json_option
from lowtide.cli.output import show, show_json
from lowtide.cli.piped import all_of_stdin, piped_data
from lowtide.cli.running import until_signalled
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.events import Checkpoint
from lowtide.core.live import Emit, Live
from lowtide.core.outcome import Outcome
from lowtide.core.text import inert
from lowtide.tools.images import Sources, attached


@click.command()
@click.argument("task")
@click.argument("wait", metavar="[-]", required=False)
@click.option("--image", "images", metavar="FILE", multiple=True, help="Attach an image.")
@click.option("--until", metavar="COMMAND", help="Keep working until COMMAND succeeds.")
@click.option(
    "--max-minutes",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="With --until, stop after N minutes.",
)
@agent_options
@json_option
def command(
    task: str,
    wait: str | None,
    images: tuple[str, ...],
    until: str | None,
    max_minutes: float | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Run one turn and print the answer. TASK is a prompt, a /command, or - for stdin.

    Piped input goes with TASK as data. A - after TASK waits for it, however slow it is.
    With --json, print each event as a line, and last a line of type `outcome`.
    """
    if wait not in (None, "-"):
        raise UsageError("TASK is one argument. Put it in quotes.")
    if max_minutes and until is None:
        raise UsageError("--max-minutes limits a goal. Add --until COMMAND.")
    if task == "-":
        task, data = all_of_stdin(), ""
    else:
        data = all_of_stdin() if wait else piped_data()
    options = Options(**given, prompt_waits=True)
    if until is not None:
        task = goal_command(task, until, max_steps=options.max_steps, max_minutes=max_minutes)
    listener = _print_event if as_json else _print_line
    work = _run(task, options, data=data, images=images, listener=listener)
    outcome, session = until_signalled(work, on_interrupt=True)
    if as_json:
        stated = {key: value for key, value in structs.asdict(outcome).items() if value}
        show_json({"type": "outcome", "text": "", **stated, "session": session}, indent=-1)
    if outcome.status == "failed":
        raise LowtideError(outcome.text)
    if not as_json:
        show("\n\n".join(filter(None, [outcome.text, outcome.prefill])))


async def _run(
    task: str, options: Options, *, data: str, images: Sources, listener: Emit
) -> tuple[Outcome, str]:
    async with await Agent.open(options, listener) as agent:
        if header := agent.session.view.header:
            listener(header)  # so that a reader of the stream has the session's id early
        outcome = await agent.submit(task, images=attached(agent.host, images), data=data)
        return outcome, agent.session.id


def _print_event(event: Live) -> None:
    show_json(event, indent=-1)


def _print_line(event: Live) -> None:
    answers_a_command = isinstance(event, Checkpoint) and event.reason in ("manual", "edited")
    if not answers_a_command and (line := narrate(event)):
        click.echo(inert(line), err=True)
