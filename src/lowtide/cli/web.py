"""`lowtide web`: chat, stats and settings in a browser."""

from typing import Any

import click

from lowtide.agent.options import Options
from lowtide.cli.options import agent_options
from lowtide.web import serve


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: 0, a free one.")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@agent_options
def command(port: int, no_open: bool, **options: Any) -> None:
    """Serve the web UI on 127.0.0.1, and print its URL. The URL is the password."""
    serve(Options(**options), port, open_browser=not no_open)
