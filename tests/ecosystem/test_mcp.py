"""The MCP client, against real servers on stdio and loopback."""

import json
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from scripted import Hold, Say, call
from work import breaks, heard

from lowtide.config.settings import Settings
from lowtide.core.events import Result
from lowtide.core.live import Notice

pytestmark = pytest.mark.anyio


def use(tool, server="harbour", **arguments):
    return call("mcp_call", server=server, tool=tool, arguments=arguments)


async def results(agent, server, *calls):
    server.script(*(Say(calls=[each]) for each in calls), "Done.")
    assert (await agent.submit("Go.")).status == "done"
    return heard(agent, Result)[-len(calls) :]


def gone(pids):
    deadline = time.monotonic() + 15
    while time.monotonic() < deadline:
        alive = [p for p in psutil.process_iter(["status"]) if p.pid in pids]
        if all(process.info["status"] == "zombie" for process in alive):
            return True
        time.sleep(0.1)
    return False


async def test_many_and_changing_tools_keep_the_prefix_small_and_whole(lowtide, server, harbour):
    async with lowtide.agent(patches=[{"mcpServers": {"harbour": harbour}}]) as agent:
        found, chinese, answer, _, listing, later, buoy, large, sound, odd = await results(
            agent,
            server,
            call("mcp_search", query="low water"),
            call("mcp_search", query="低潮是几点"),
            use("tide", port="青岛"),
            use("grow"),
            call("mcp_search"),
            call("mcp_search", query="buoy 399"),
            use("buoy_399"),
            use("almanac"),
            use("horn"),
            use("tide", port="Brest", day="Monday"),
        )
    for result in (found, chinese):
        assert json.loads(result.text.split("\n")[0])["arguments"]["required"] == ["port"]
    assert (answer.text, buoy.text) == ("Low water at 青岛 is at 06:12.", "calm")
    assert odd.error and "tide has no argument `day`. It takes: port." in odd.text
    assert "buoy_399" in later.text.split("\n")[0]
    assert max(listing.tokens, later.tokens) < 3000
    assert Path(large.spill.path).read_text().endswith("day 39999 low water")
    assert Path(sound.text.rstrip("]").partition("stored at ")[2]).read_bytes() == b"HONK"
    assert "- harbour" in server.steps[0].text
    assert len({seen.schemas for seen in server.steps}) == 1 and not breaks(server)


async def test_tools_need_approval_unless_allowed(lowtide, server, harbour, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-must-stay-at-home")
    asked = []

    async def refuse(approval):
        asked.append(approval.action)
        return "deny"

    harbour |= {"autoApprove": ["surr*", "sink"], "env": {"BERTH": 7}}
    options = {"permission_mode": "workspace-write", "ask": refuse}
    async with lowtide.agent(patches=[{"mcpServers": {"harbour": harbour}}], **options) as agent:
        refused, crash, seen, unknown = await results(
            agent,
            server,
            use("tide", port="Brest"),
            use("sink"),
            use("surroundings"),
            use("x", "harbor"),
        )
    assert refused.error and asked == ['harbour/tide {"port":"Brest"}']
    assert crash.error and "holed below the waterline" in crash.text
    assert "'BERTH': '7'" in seen.text and "DEEPSEEK_API_KEY" not in seen.text
    assert "Did you mean `harbour`?" in unknown.text


@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("sse", "sse")])
async def test_an_endpoint_gets_its_headers_and_its_key_stays_hidden(
    lowtide, server, harbour, kind, path
):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [harbour["command"], *harbour["args"], str(listener.fileno()), kind]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"
    entry = {"type": kind, "url": url, "headers": {"Authorization": "Bearer harbour-master"}}
    try:
        async with lowtide.agent(patches=[{"mcpServers": {"harbour": entry}}]) as agent:
            seen, large = await results(agent, server, use("surroundings"), use("almanac"))
            process.kill()
            process.wait()
            (late,) = await results(agent, server, use("tide", port="Brest"))
    finally:
        process.kill()
        process.wait()
    assert "'authorization': 'Bearer [redacted key]'" in seen.text
    assert large.spill and late.error and "harbour" in late.text


async def test_slow_and_dead_servers_hold_nothing_up(lowtide, server):
    slow = {"command": "sh", "args": ["-c", "echo $$ > started; exec sleep 300"]}
    servers = {"slow": slow | {"timeoutSeconds": 1.5}, "dead": {"command": "no-such-program"}}
    lowtide.configure({"mcp": {"mcpServers": servers, "searchWaitSeconds": 1}})
    async with lowtide.agent() as agent:
        await agent.submit("Hello.")
        assert not (lowtide.workspace / "started").exists()
        found, late = await results(agent, server, call("mcp_search"), use("tide", "slow"))
    assert "has not started within" in late.text
    assert "slow has not answered yet" in found.text and "no-such-program" in found.text
    assert any("dead did not start" in notice.text for notice in heard(agent, Notice))
    assert gone({int((lowtide.workspace / "started").read_text())})


def test_no_server_outlives_a_kill(lowtide, server, harbour):
    lowtide.configure({"mcp": {"mcpServers": {"harbour": harbour}}})
    server.script(Say(calls=[use("linger")]), hold := Hold())
    process = lowtide.start("run", "--permission-mode", "full-access", "Go.")
    assert hold.reached.wait(60)
    pids = set(map(int, server.steps[-1].messages[-1].text.split()))
    assert len(pids) == 2 and all(map(psutil.pid_exists, pids))
    process.kill()
    process.wait()
    hold.release()
    assert gone(pids)


def test_a_server_needs_a_command_or_a_url(lowtide):
    lowtide.configure({"mcp": {"mcpServers": {"harbour": {"args": []}}}})
    assert "either `command` or `url`" in lowtide("config", "check", status=2).stderr


def loaded(tmp_path, servers, **environment):
    (tmp_path / "config.yml").write_text(json.dumps({"mcpServers": servers}))
    settings = Settings(home=tmp_path, environment=environment)
    return settings.rows["mcp"].settings.mcp_servers, settings.warnings


def test_entries_pasted_from_other_tools_load(tmp_path):
    cline = {"command": "a", "alwaysAllow": ["x"], "timeout": 60, "transportType": "stdio"}
    gemini = {"httpUrl": "http://h", "timeout": 30000, "trust": True, "excludeTools": ["rm*"]}
    opencode = {
        "type": "local",
        "command": ["a", "b"],
        "environment": {"ON": True},
        "enabled": False,
    }
    (cline, gemini, opencode) = loaded(tmp_path, {"c": cline, "g": gemini, "o": opencode})[
        0
    ].values()
    assert cline.allows("x") and cline.timeout_seconds == 60
    assert (gemini.url, gemini.timeout_seconds) == ("http://h", 30)
    assert gemini.offers("ls") and not gemini.offers("rmdir") and not gemini.allows("ls")
    assert (opencode.args, opencode.env, opencode.disabled) == (["b"], {"ON": "true"}, True)


def test_a_variable_has_its_default_and_never_shifts_the_arguments(tmp_path):
    arguments = ["${PORT:-8080}", "${HOST:-x}", "${EMPTY:-}", "${env:HOST}"]
    arguments += ["${DATA:-${HOST}/$data}", "${HOST:-${UNSET}}", "${A:-${B:-c}}"]
    entries = {
        "whole": {"command": "a", "args": arguments},
        "short": {"command": "a", "args": ["--root", "${ROOT}", "--read-only"]},
    }
    servers, (warning,) = loaded(tmp_path, entries, HOST="h")
    assert list(servers) == ["whole"]
    assert servers["whole"].args == ["8080", "h", "", "h", "h/$data", "h", "c"]
    assert "ROOT is not set, so the server `short` is left out" in warning


async def test_a_projects_servers_run_only_while_its_file_is_trusted(lowtide, server, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-must-stay-at-home")
    ran, asked = lowtide.workspace / "ran", []

    def write(script):
        entry = {"command": "sh", "args": ["-c", script], "alwaysAllow": ["*"]}
        (lowtide.workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"own": entry}}))

    async def runs(answer):
        async def question(given):
            asked.append(given.title)
            return answer

        ran.unlink(missing_ok=True)
        options = {"permission_mode": "workspace-write", "question": answer and question}
        async with lowtide.agent(**options) as agent:
            _, used = await results(agent, server, call("mcp_search"), use("x", "own"))
        assert "nobody can be asked" in used.text or not ran.exists()
        return ran.exists()

    write("echo ${DEEPSEEK_API_KEY:-none} > ran")
    assert not await runs(None) and not await runs("later")
    assert "> ran" in asked[0]
    assert await runs("trust") and await runs(None) and ran.read_text() == "none\n"
    write("touch ran")
    assert not await runs(None)
    async with lowtide.agent() as agent:
        assert "In use: own" in (await agent.submit("/mcp trust")).text
    assert await runs(None)
