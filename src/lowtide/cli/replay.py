"""`lowtide replay`: what a recorded session would have cost under other settings."""

from collections.abc import Sequence

import click

from lowtide.cli import stats
from lowtide.cli.options import json_option, settings_options
from lowtide.cli.output import show, show_json
from lowtide.config.settings import Settings
from lowtide.core.layout import table, wrap
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.replay import Comparison, Recording, Replay
from lowtide.insight.replay.suggest import Suggestion, suggest
from lowtide.insight.terminal import joined


@click.command()
@stats.source_argument
@stats.session_option
@click.option("--suggest", "search", is_flag=True, help="Try a few settings; print a patch file.")
@json_option
@stats.language_option
@settings_options
def command(
    source: str | None,
    session: str | None,
    search: bool,
    as_json: bool,
    say: Phrasebook,
    profile: str | None,
    patches: Sequence[str],
    model: str | None,
) -> None:
    """Estimate a session's bill as recorded, with DSH's defaults, with ours and with yours.

    It runs offline and needs no key. It measures cost, not task success. The model is --model,
    else the first that --patch or --profile lists, else the recorded one.
    """
    settings = Settings(profile, patches)
    if model is None and (profile or patches):
        first = next(iter(settings.listed), None)
        if first and settings.listed[first] != Settings().listed.get(first):
            model = first
    log = stats.open_log(source or session)
    with stats.progress(log) as advance:
        replay = Replay(Recording(log.events(advance)), settings, model)
    result = suggest(replay) if search else replay.compare(patched=bool(patches))
    if as_json:
        show_json(result)
    else:
        show(result.text(say) if isinstance(result, Suggestion) else _text(result, say))


def _text(comparison: Comparison, say: Phrasebook) -> str:
    width = stats.width()
    title = say("replay", model=comparison.model, window=comparison.window)
    notes = [line for note in comparison.notes(say) for line in wrap(note, width)]
    return joined([wrap(title, width), table(comparison.cells(say), width, [0]), notes])
