"""What every command shares: finding the subcommand, the current folder and the default session."""

import click
import pytest
from click.testing import CliRunner
from scripted import Say, call

from lowtide.cli.main import COMMANDS, cli
from lowtide.core.events import User

NEEDED = {"run": ["hi"], "sessions": ["list"], "config": ["check"], "plugin": ["list"]}


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"completion"}))
def test_a_deleted_current_folder_is_named_as_the_cause(name, lowtide, monkeypatch):
    monkeypatch.chdir(lowtide.workspace)
    lowtide.workspace.rmdir()
    done = CliRunner().invoke(cli, [name, *NEEDED.get(name, [])], catch_exceptions=False)
    assert done.exit_code == 2 and "current folder" in done.stderr


def test_any_option_of_the_chat_may_come_first(lowtide, monkeypatch):
    monkeypatch.chdir(lowtide.workspace)
    chat = cli.get_command(click.Context(cli), "chat")
    for option in (name for each in chat.params for name in each.opts if name.startswith("-")):
        assert "--permission-mode" in CliRunner().invoke(cli, [option, "-h", "-h"]).stdout, option
    assert "Did you mean `sessions`" in CliRunner().invoke(cli, ["session"]).stderr


def test_the_command_that_is_printed_on_exit_resumes(lowtide, terminal):
    screen = terminal("first")
    screen.expect("Done.")
    screen.type("\x04")
    assert screen.ended() == 0
    lowtide(*screen.text.partition("To go on: lowtide ")[2].split(), "second")
    assert [event.text for event in lowtide.events(User)] == ["first", "second"]


@pytest.mark.anyio
async def test_the_default_session_is_never_a_subagents(lowtide, server, monkeypatch):
    server.script(Say(calls=[call("subagent", prompt="Count.")]), "Three.", "It said three.")
    async with lowtide.agent() as agent:
        await agent.submit("Ask a helper.")
    next(
        path for path in lowtide.log.parent.parent.glob("*/log.jsonl") if path != lowtide.log
    ).touch()
    monkeypatch.chdir(lowtide.user_home)
    assert "Ask a helper." in CliRunner().invoke(cli, ["sessions", "show"]).stdout
    assert agent.session.id in CliRunner().invoke(cli, ["stats", "--json"]).stdout
