"""`lowtide sessions`: the stored sessions."""

import time
from itertools import islice
from pathlib import Path

import click
import msgspec

from lowtide.cli.options import json_option, own_sessions
from lowtide.cli.output import show, show_json
from lowtide.context import recall
from lowtide.store import export, log

_PAGE = 250_000  # tokens
_session = click.argument("session", required=False)


@click.group()
def command() -> None:
    """List, read, export, copy or delete sessions. SESSION is an id, or its start or end."""


@command.command("list")
@click.option("-n", "--limit", type=click.IntRange(0), default=50, help="Default 50; 0 for all.")
@json_option
def list_sessions(limit: int, as_json: bool) -> None:
    """List sessions, newest first, with the disk space that each takes."""
    sessions = own_sessions()
    rows = [(s, sessions.disk_use(s.id)) for s in islice(sessions.listings(), limit or None)]
    if as_json:
        show_json([msgspec.to_builtins(listing) | {"bytes": size} for listing, size in rows])
        return
    for listing, size in rows:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(listing.updated))
        title = f"{'(subagent) ' if listing.subagent else ''}{listing.title[:60]}"
        show(f"{listing.id}  {when}  {size / 1e6:7.2f} MB  {Path(listing.cwd).name}: {title}")
    if not rows:
        show(f"No sessions in {sessions.home} yet.")


@command.command("show")
@_session
@click.option("--grep", "query", metavar="TEXT", help="Search it all, stored results included.")
@click.option("--id", "seq", type=int, metavar="N", help="Print the original of one event.")
def show_session(session: str | None, query: str | None, seq: int | None) -> None:
    """Print a session, search it, or fetch one original. Default: the latest."""
    sessions = own_sessions()
    journal = sessions.open(sessions.chosen(session), writable=False)
    if query is not None:
        show(recall.recall(journal, recall.Recall(query, seq), _PAGE))
    elif seq is not None:
        page = recall.Page("", 0, 1)
        while page.end < page.size:
            page = recall.page(journal, seq, page.end, _PAGE)
            show(page.text, end="")
    else:
        for part in export.markdown(journal.events()):
            show(part, end="")


@command.command("export")
@_session
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Default: stdout.")
@click.option("--json", "as_json", is_flag=True, help="The log's own lines, not Markdown.")
def export_session(session: str | None, output: Path | None, as_json: bool) -> None:
    """Write a session as Markdown."""
    sessions = own_sessions()
    path = sessions.log_of(sessions.chosen(session))
    parts = export.json_lines(path) if as_json else export.markdown(log.read(path))
    if output:
        export.save(output, parts)
    else:
        for part in parts:
            show(part, end="")


@command.command()
@_session
@click.option("--before", type=click.IntRange(2), metavar="N", help="Copy only up to event N.")
def fork(session: str | None, before: int | None) -> None:
    """Copy a session, and print the copy's id."""
    sessions = own_sessions()
    show(sessions.fork(sessions.chosen(session), before))


@command.command()
@click.argument("session", nargs=-1, required=True)
def rm(session: tuple[str, ...]) -> None:
    """Delete sessions with all that they stored."""
    sessions = own_sessions()
    for session_id in dict.fromkeys(map(sessions.resolve, session)):
        show(f"Deleted {sessions.delete(session_id)}.")
