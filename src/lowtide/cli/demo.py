"""`lowtide demo`: a tour that needs no key."""

import asyncio
import signal
from pathlib import Path
from tempfile import TemporaryDirectory

import click


@click.command()
@click.option("--web", is_flag=True, help="End in the web UI, on the tour's session.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="For --web. Default: any.")
@click.option("--no-open", is_flag=True, help="For --web: only print the address.")
def command(web: bool, port: int, no_open: bool) -> None:
    """Watch each context mechanism fire, with a scripted model. No key is needed.

    Your settings are not read, and the tour's session is deleted when it ends.
    """
    from lowtide.demo.tour import tour

    for ending in (signal.SIGTERM, signal.SIGHUP):  # so that these too remove the scratch folder
        signal.signal(ending, signal.default_int_handler)
    with TemporaryDirectory(prefix="lowtide-demo-") as folder:
        options = asyncio.run(tour(Path(folder).resolve()))
        if web:
            from lowtide.web import serve

            serve(options, port, open_browser=not no_open)
