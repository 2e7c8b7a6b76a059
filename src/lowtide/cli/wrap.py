"""`lowtide wrap`: another agent, run through the gateway."""

import asyncio

import click

from lowtide.cli.gateway import observe_option
from lowtide.cli.main import complain
from lowtide.cli.options import patch_option, profile_option
from lowtide.config.settings import Settings


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--upstream", metavar="URL", help="Default: where the client would send to.")
@observe_option
@profile_option
@patch_option
@click.argument("client", type=click.Choice(["claude", "codex", "opencode", "pi", "dsh"]))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def command(
    context: click.Context,
    upstream: str | None,
    observe: bool,
    profile: str | None,
    patches: tuple[str, ...],
    client: str,
    arguments: tuple[str, ...],
) -> None:
    """Run another agent through the gateway. All that follows its name is that agent's."""
    from lowtide.gateway.wrap import wrap

    settings = Settings(profile, patches)
    running = wrap(
        client, [*arguments], settings, upstream=upstream, observe=observe, tell=complain
    )
    context.exit(asyncio.run(running))
