"""`lowtide stats`: where a session's tokens, time and money went."""

import io
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
import msgspec

from lowtide.cli.options import json_option, own_sessions, settings_options
from lowtide.cli.output import show
from lowtide.config.extras import has_extra, missing_extra
from lowtide.config.settings import Settings
from lowtide.core.errors import UsageError
from lowtide.core.text import clean, inert
from lowtide.insight import sources, terminal
from lowtide.insight.export import write_csv
from lowtide.insight.importers import DAMAGED, Log
from lowtide.insight.phrases import LANGUAGES, Phrasebook, user_language
from lowtide.insight.pricing import route_of
from lowtide.store import export

_WORTH_A_BAR = 20_000_000  # bytes

source_argument = click.argument("source", metavar="[SESSION|FILE]", required=False)
session_option = click.option("--session", metavar="ID", help="The same as SESSION.")
language_option = click.option(
    "--lang",
    "say",
    type=click.Choice(LANGUAGES),
    callback=lambda context, option, given: Phrasebook(given or user_language()),
    help="Default: the locale's.",
)


@click.command()
@source_argument
@session_option
@click.option("--events", is_flag=True, help="Add rows for spills, clears, prunes and compactions.")
@click.option("--all", "every", is_flag=True, help="List every turn and step, not the latest.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print one row for each step.")
@click.option("--html", "as_html", is_flag=True, help="Print one self-contained page with charts.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A new file to write.")
@language_option
@settings_options
def command(
    source: str | None,
    session: str | None,
    events: bool,
    every: bool,
    as_json: bool,
    as_csv: bool,
    as_html: bool,
    output: Path | None,
    say: Phrasebook,
    profile: str | None,
    patches: Sequence[str],
    model: str | None,
) -> None:
    """Show a session's context, cache hits, time and cost. Default: the latest session.

    FILE is a log of lowtide, DSH, Claude Code, Codex or pi, or a list of OpenAI-style messages.
    --model prices the steps of another harness's log whose own model is unknown.
    """
    if as_json + as_csv + as_html > 1:
        raise UsageError("Choose one of --json, --csv and --html.")
    log = open_log(source or session, profile, patches, model)
    with progress(log) as advance:
        report = sources.measure(log, advance)
    if report.totals.cost is None and report.harness != "lowtide" and not has_extra("prices"):
        click.echo(f"note: {missing_extra('prices', 'Pricing older models')}", err=True)
    if as_json and not output:
        # As bytes, since a copy of a long session's JSON is tens of megabytes.
        click.echo(msgspec.json.encode(report), nl=False)
        text = ""
    elif as_json:
        text = msgspec.json.encode(report).decode()
    elif as_csv:
        write_csv(report, table := io.StringIO(), events=events)
        text = table.getvalue().removesuffix("\n")
    elif as_html:
        from lowtide.insight.page import page

        text = page(report, say)
    else:
        text = terminal.report_text(report, say, width(), events=events, every=every)
    if output:
        export.save(output, [text, "\n"])
    else:
        show(text)


def open_log(
    wanted: str | Path | None,
    profile: str | None = None,
    patches: Sequence[str] = (),
    model: str | None = None,
) -> Log:
    """Settings are read only if some are named, so that a broken file cannot stop a measurement."""
    path = wanted if isinstance(wanted, Path) else sources.locate(wanted, own_sessions())
    if not (profile or patches or model):
        return Log(path)
    chosen = Settings(profile, patches).find(model).model
    return Log(path, route_of(chosen.id, chosen.config))


@contextmanager
def progress(log: Log) -> Iterator[Callable[[int], object]]:
    size = log.path.stat().st_size
    hidden = size < _WORTH_A_BAR or not sys.stderr.isatty()
    with click.progressbar(length=size, label="Reading", file=sys.stderr, hidden=hidden) as bar:
        yield bar.update
        bar.update(size)
    if damaged := log.skipped[DAMAGED]:
        note = f"note: {log.path} has damaged records, which are left out: {damaged:,}."
        click.echo(inert(clean(note)), err=True)


def width() -> int:
    return max(40, shutil.get_terminal_size().columns)
