"""`lowtide stats`: where a session's tokens, time and money went."""

import io
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
import msgspec

from lowtide.cli.options import json_option, own_sessions, settings_options
from lowtide.cli.output import show
from lowtide.config.settings import Settings
from lowtide.core.errors import UsageError
from lowtide.core.events import Route
from lowtide.core.text import clean, inert
from lowtide.insight import sources, terminal
from lowtide.insight.export import write_csv
from lowtide.insight.importers import DAMAGED, Log
from lowtide.insight.phrases import LANGUAGES, Phrasebook, user_language
from lowtide.insight.pricing import route_of
from lowtide.insight.wording import SORTS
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
@click.option("--since", metavar="PERIOD", help="Add up all sessions since 30d, 12h, 2w or a date.")
@click.option("--events", is_flag=True, help="Add rows for spills, clears, prunes and compactions.")
@click.option("--all", "every", is_flag=True, help="List every turn and step, not the latest.")
@click.option("--sort", type=click.Choice(list(SORTS)), help="List the worst steps by this column.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print one row for each step.")
@click.option("--html", "as_html", is_flag=True, help="Print one self-contained page with charts.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A new file to write.")
@language_option
@settings_options
def command(
    source: str | None,
    session: str | None,
    since: str | None,
    events: bool,
    every: bool,
    sort: str | None,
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

    FILE is a log of lowtide, DSH, Claude Code, Codex or pi, a list of OpenAI-style messages, or a
    folder: its latest log, or with --since all of them. --model prices the steps of another
    harness's log whose own model is unknown.
    """
    chosen = [name for name, on in (("json", as_json), ("csv", as_csv), ("html", as_html)) if on]
    if len(chosen) > 1:
        raise UsageError("Choose one of --json, --csv and --html.")
    form, wanted = next(iter(chosen), "text"), source or session
    assumed = assumed_route(profile, patches, model)
    if since is not None:
        if events or every or sort:
            raise UsageError("--events, --all and --sort are for one session. Drop --since.")
        shown = _period(
            since, form, say, wanted=wanted, settings=Settings(profile, patches), assumed=assumed
        )
    else:
        shown = _session(
            open_log(wanted, assumed), form, say, events=events, every=every, sort=sort
        )
    if output:
        export.save(output, [shown if isinstance(shown, str) else shown.decode(), "\n"])
    elif isinstance(shown, bytes):  # a copy of a long session's JSON is tens of megabytes
        click.echo(shown, nl=False)
        show("")
    else:
        show(shown)


def _session(
    log: Log, form: str, say: Phrasebook, *, events: bool, every: bool, sort: str | None
) -> str | bytes:
    with progress(log) as advance:
        report = sources.measure(log, advance)
    if form == "json":
        return msgspec.json.encode(report)
    if form == "csv":
        write_csv(report, table := io.StringIO(), events=events)
        return table.getvalue().removesuffix("\n")
    if form == "html":
        from lowtide.insight.page import page

        return page(report, say, sort)
    return terminal.report_text(report, say, width(), events=events, every=every, sort=sort)


def _period(
    period: str,
    form: str,
    say: Phrasebook,
    *,
    wanted: str | None,
    settings: Settings,
    assumed: Route | None,
) -> str | bytes:
    from lowtide.insight import spend_views
    from lowtide.insight.spend import spend_since, start_of

    since, own = start_of(period, time.time()), own_sessions()
    paths = sources.named(wanted, own)[::-1] if wanted else sources.written_since(own, since)
    hidden = len(paths) < 2 or not sys.stderr.isatty()
    with click.progressbar(paths, label="Reading", file=sys.stderr, hidden=hidden) as each:
        spend = spend_since(since, each, None if form == "csv" else settings, assumed)
    if form == "json":
        return msgspec.json.encode(spend)
    if form == "csv":
        spend_views.write_csv(spend, table := io.StringIO())
        return table.getvalue().removesuffix("\n")
    if form == "html":
        from lowtide.insight.page import spend_page

        return spend_page(spend, say)
    return spend_views.spend_text(spend, say, width())


def assumed_route(profile: str | None, patches: Sequence[str], model: str | None) -> Route | None:
    """Settings are read only if some are named, so that a broken file cannot stop a measurement."""
    if not (profile or patches or model):
        return None
    chosen = Settings(profile, patches).priced(model)
    return route_of(chosen.id, chosen.config)


def open_log(wanted: str | None, assumed: Route | None = None) -> Log:
    latest, *others = sources.named(wanted, own_sessions())
    if others:
        note = f"note: this is {latest.name}, the latest of the folder's {len(others) + 1:,} logs."
        click.echo(inert(clean(note)), err=True)
    return Log(latest, assumed)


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
