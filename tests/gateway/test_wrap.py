"""`lowtide wrap`, with stand-ins for the clients. test_clients.py runs the real ones."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from gateway.kit import RECALL, RULE, Chat, looks
from scripted import Say, call

from lowtide.core.errors import UsageError
from lowtide.gateway import launchers
from lowtide.gateway.upstream import joined
from lowtide.mirror.recalling import UNANSWERED

URL, OWN = "http://127.0.0.1:9", "https://proxy.example/llm"
CLAUDE = f"""#!{sys.executable}
import json, signal, sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from gateway.kit import RULE, Messages
settings = json.load(open(sys.argv[sys.argv.index("--settings") + 1]))
url = settings["env"]["ANTHROPIC_BASE_URL"]
Messages(url, headers={{"x-claude-code-session-id": "s"}}).turn(RULE)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
print(json.dumps(sys.argv[1:]), flush=True)
signal.pause()
"""


@pytest.fixture
def launched(lowtide, tmp_path, monkeypatch):
    """What a launcher makes of a set-up. The upstreams are only values here: none is contacted."""
    monkeypatch.chdir(lowtide.workspace)
    for name in [*os.environ]:
        if name.endswith(("_BASE_URL", "_CONFIG_DIR", "CODEX_HOME", "_CONFIG_CONTENT")):
            monkeypatch.delenv(name)

    def launch(client, *arguments, files=None, says=None, **options):
        for name, content in (files or {}).items():
            (path := lowtide.user_home / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        monkeypatch.setattr(
            launchers.ClientLaunch, "ask", lambda _, *asked, **__: (says or {}).get(asked[0], "")
        )
        made = launchers.ClientLaunch(client, [*arguments], URL, tmp_path, **options)
        launchers.LAUNCHERS[client](made)
        return made

    return launch


def test_a_client_runs_through_a_gateway_and_ends_with_the_sums(server, lowtide, tmp_path):
    lowtide.configure(window=16384)
    (program := tmp_path / "claude").write_text(CLAUDE)
    program.chmod(0o755)
    server.script(*looks(20), "Done.")
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "ANTHROPIC_BASE_URL": server.url}
    process = lowtide.start("wrap", "claude", "--profile", "theirs", "--help", env=env)
    arguments = json.loads(process.stdout.readline())
    process.send_signal(signal.SIGINT)  # the client's to act on
    process.terminate()
    _, said = process.communicate(timeout=30)

    assert process.returncode == 7 and arguments[-3:] == ["--profile", "theirs", "--help"]
    assert RULE in server.steps[-1].text and RECALL in server.steps[-1].text and server.summaries
    assert re.fullmatch(r"lowtide: In auto mode.*\nlowtide: Spent \$.*\n", said)
    assert not [*lowtide.user_home.iterdir(), *lowtide.workspace.iterdir()]
    assert not Path(arguments[arguments.index("--settings") + 1]).exists()


def test_a_checkpoint_is_checked_against_the_workspace_and_follows_no_link(server, lowtide, start):
    class Reader(Chat):
        def run(self, name, given):
            return seen[given["file_path"]] if name == "read" else super().run(name, given)

    work, secret = lowtide.workspace.resolve(), lowtide.folder / "secret.md"
    seen = {"kept.md": "Oak.", "changed.md": "Elm.", "link.md": "Ash.", "../secret.md": "Ash."}
    for path, text in ((work / "kept.md", "Oak."), (work / "changed.md", "Yew.")):
        path.write_text(text)
    secret.write_text("Ash. Hidden.")
    (work / "link.md").symlink_to(secret)
    server.script(Say(calls=[call("read", file_path=name) for name in seen]), *looks(12), "Done.")
    Reader(start(cwd=str(work)).url).turn(f"Follow {' '.join(seen)}")
    sent = server.steps[-1].text
    assert "Oak." in sent and "Yew." in sent and "Elm." not in sent and "Hidden" not in sent


@pytest.mark.anyio
async def test_the_official_sdk_finds_recall_and_calls_it():
    from mcp import ClientSession, StdioServerParameters, stdio_client

    command, *arguments = launchers._SERVER
    server = StdioServerParameters(command=command, args=arguments)
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        (tool,) = (await session.list_tools()).tools
        result = await session.call_tool("recall", {"query": "x"})
    assert tool.annotations.read_only_hint and result.content[0].text == UNANSWERED


def test_each_key_goes_where_the_client_would_have_sent_it(launched, monkeypatch):
    assert launched("claude").bases == {"/anthropic": "https://api.anthropic.com"}
    assert launched("dsh").bases == {"/deepseek": "https://api.deepseek.com/anthropic"}
    assert launched("codex").bases == {"/openai": "https://api.openai.com/v1"}
    logged_in = launched("codex", says={"login": "Logged in using ChatGPT"})
    assert logged_in.bases == {"/openai": "https://chatgpt.com/backend-api/codex"}

    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://loses.example")
    settings = {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": OWN}}}
    assert launched("claude", files=settings).bases == {"/anthropic": OWN}
    toml = {".codex/config.toml": f'[model_providers.corp]\nbase_url = "{OWN}"'}
    codex = launched("codex", "exec", files=toml)
    assert codex.bases["/own-corp"] == OWN and codex.arguments[-1] == "exec"
    assert f'model_providers.corp.base_url="{URL}/own-corp"' in codex.arguments
    models = {".pi/agent/models.json": {"providers": {"openai": {"baseUrl": OWN}}}}
    assert launched("pi", files=models).bases["/openai"] == OWN
    config = json.dumps({"provider": {"corp": {"options": {"baseURL": OWN}}}})
    opencode = launched("opencode", says={"debug": config, "models": "deepseek/a\ncorp/b"})
    assert opencode.bases == {"/deepseek": "https://api.deepseek.com", "/corp": OWN}


@pytest.mark.parametrize("upstream", [OWN, f"{OWN}/v1/"])
def test_a_stated_upstream_may_end_in_v1_or_not(launched, upstream):
    made = launched("pi", upstream=upstream)
    for base, path in (
        ("https://a.example", "/v1/messages"),
        ("https://b.example/v1", "/responses"),
    ):
        target = made.through("x", base).removeprefix(f"{URL}/x") + path
        assert joined(made.bases["/x"], target) == f"{OWN}/v1{path.removeprefix('/v1')}"


def test_a_workspace_cannot_redirect_the_key(launched, lowtide):
    (folder := lowtide.workspace / ".claude").mkdir()
    (folder / "settings.json").write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": OWN}}))
    with pytest.raises(UsageError, match="--upstream"):
        launched("claude")
    assert launched("claude", upstream=OWN).bases == {"/anthropic": OWN}


def test_the_users_own_settings_option_is_kept_and_an_observer_adds_no_tool(launched):
    made = launched("claude", '--settings={"model": "m", "env": {"A": "1"}}', "-p", recall=False)
    flag, path, last = made.arguments
    settings = json.loads(Path(path).read_text())
    assert (flag, last, settings["model"], settings["env"]["A"]) == ("--settings", "-p", "m", "1")
    assert launched("dsh", "web", recall=False).arguments == ["web"]
