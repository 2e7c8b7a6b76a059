"""Printing text that may hold anything."""

import sys

import click
import msgspec

from lowtide.core.text import inert


def show(text: str, end: str = "\n") -> None:
    """A terminal gets no escape codes; a pipe gets the text exactly."""
    click.echo(
        (inert(text) if sys.stdout.isatty() else text).encode(errors="replace") + end.encode(),
        nl=False,
    )


def show_json(value: object, *, indent: int = 2) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=indent))
