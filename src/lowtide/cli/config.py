"""`lowtide config`: see and check the settings."""

import sys
from pathlib import Path

import click

from lowtide.cli.options import json_option, profile_option, settings_options
from lowtide.cli.output import show, show_json
from lowtide.config import describe
from lowtide.config.settings import Settings


@click.group()
def command() -> None:
    """Show, check or describe the settings."""


@command.command("show")
@settings_options
@json_option
def show_settings(
    profile: str | None, patches: list[str], model: str | None, as_json: bool
) -> None:
    """Print the effective settings and the budget that follows. Keys are hidden."""
    effective = describe.effective(Settings(profile, patches), model)
    if as_json:
        show_json(effective)
        return
    from ruamel.yaml import YAML

    YAML().dump(effective, sys.stdout)


@command.command()
@settings_options
def check(profile: str | None, patches: list[str], model: str | None) -> None:
    """Refuse settings that a start would trip over, with the file, the key and the remedy."""
    import asyncio

    from lowtide.agent.checking import check_settings

    settings = Settings(profile, patches)
    warnings = asyncio.run(check_settings(settings, Path.cwd(), model))
    chosen = settings.priced(model)
    budget = settings.budget(chosen)
    for warning in warnings:
        click.echo(f"note: {warning}", err=True)
    figures = "its server will be asked for the window"
    if budget:
        figures = f"trigger {budget.trigger:,}, retain {budget.retain:,}"
    show(f"The settings are valid. Model {chosen.id}: {figures}.")


@command.command()
@profile_option
@click.option("--patch", "patches", multiple=True, metavar="FILE", help="One more settings file.")
def schema(profile: str | None, patches: list[str]) -> None:
    """Print a JSON Schema for settings files, plugins included."""
    show_json(describe.schema(Settings(profile, patches)))
