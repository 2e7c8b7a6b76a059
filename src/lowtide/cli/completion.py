"""`lowtide completion`: the script that teaches a shell the commands and their options."""

import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    bash  eval "$(lowtide completion bash)"    in ~/.bashrc
    zsh   eval "$(lowtide completion zsh)"     in ~/.zshrc, after compinit
    fish  lowtide completion fish | source     in ~/.config/fish/config.fish
    """
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    kind = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    click.echo(kind(context.find_root().command, {}, "lowtide", "_LOWTIDE_COMPLETE").source())
