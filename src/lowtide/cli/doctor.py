"""`lowtide doctor`: why a session is slow or costly, and what mends it."""

import asyncio
import os
from collections.abc import Sequence

import click
import msgspec

from lowtide.cli import stats
from lowtide.cli.options import json_option, own_sessions, settings_options
from lowtide.cli.output import show, show_json
from lowtide.core.errors import LowtideError
from lowtide.core.figures import usd
from lowtide.core.layout import wrap
from lowtide.core.text import clean, inert
from lowtide.insight import sources, wording
from lowtide.insight.doctor import describe, diagnose
from lowtide.insight.importers import Log
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.terminal import findings_text, joined, shares_text
from lowtide.tools.sandbox import trial


@click.command()
@stats.source_argument
@stats.session_option
@click.option("-n", "--limit", type=click.IntRange(1), default=10, help="Sessions; default 10.")
@json_option
@stats.language_option
@settings_options
def command(
    source: str | None,
    session: str | None,
    limit: int,
    as_json: bool,
    say: Phrasebook,
    profile: str | None,
    patches: Sequence[str],
    model: str | None,
) -> None:
    """Diagnose a session. Findings come with evidence and advice, the largest stake first.

    With no argument, it reads the latest sessions of lowtide, DSH, Claude Code, Codex and pi
    from their usual folders. Of a folder, it reads the latest logs. It changes nothing.
    Last, it says whether the sandbox for commands works on this machine.
    """
    wanted, own, width = source or session, own_sessions(), stats.width()
    paths = sources.named(wanted, own)[:limit] if wanted else sources.recent(own, limit)
    assumed = stats.assumed_route(profile, patches, model)
    examined, findings, unread = [], [], []
    for path in paths:
        log, name = Log(path, assumed), clean(str(path))
        try:
            with stats.progress(log) as advance:
                report = sources.measure(log, advance)
        except LowtideError as error:
            if wanted and len(paths) == 1:
                raise
            unread.append({"path": name, "error": clean(str(error))})
            continue
        found = diagnose(report)
        about = {"id": report.id, "harness": report.harness, "path": name}
        figures = {"totals": report.totals, "money": report.money, "time": report.time}
        examined.append(about | figures | {"findings": len(found)})
        for finding in found:
            said = describe(finding, say, report.harness)
            text = {"title": said.title, "advice": said.advice, "session": report.id}
            findings.append((finding, msgspec.to_builtins(finding) | text))
        if not as_json:
            heading = wrap(f"{wording.heading(report, say)} · {usd(report.totals.cost)}", width)
            shares = shares_text(report, say, width) if len(paths) == 1 else []
            body = findings_text(report, found, say, width)
            show(joined([[inert(name), *heading], *shares, [body]]) + "\n")
    fault = asyncio.run(trial.fault(trial.Programs(os.environ, str(own.cwd))))
    sandbox = {"mechanism": trial.MECHANISM, "works": fault is None}
    if fault:
        sandbox |= {"cause": fault.cause, "remedy": fault.remedy}
    if as_json:
        ranked = [entry for _, entry in sorted(findings, key=lambda pair: -pair[0].share)]
        show_json({"findings": ranked, "sessions": examined, "unread": unread, "sandbox": sandbox})
        return
    if not paths:
        show("\n".join(wrap(say("no-sessions"), width)))
    for entry in unread:
        show(inert(entry["error"]))
    # Not wrapped: the remedy may be a command to copy.
    show(inert(say("sandbox-fails" if fault else "sandbox-works", **sandbox)))
