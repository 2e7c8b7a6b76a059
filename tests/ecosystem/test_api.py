"""The agent from Python."""

import asyncio
import subprocess
import sys
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal

import PIL.Image
import pytest
from scripted import Fail, Say, Stall, call
from work import reads

import lowtide as api
from lowtide.core.events import Result


@dataclass
class Berth:
    quay: str
    number: int


def moor(berth: Berth, side: Literal["port", "starboard"] = "port", lines: int | None = None):
    """Tie up at a berth."""
    if berth.number == 13:
        raise api.ToolError("That berth is taken.")
    return {"at": berth, "side": side, "lines": lines}


async def hail(ship: "str") -> str:
    await asyncio.sleep(0)
    return f"Ahoy, {ship}!"


def test_functions_become_tools_and_a_session_resumes(lowtide, server):
    asked = [call("moor", berth={"quay": "东", "number": number}) for number in (2, 13, "two")]
    server.script(Say(calls=[*asked, call("hail", ship="Ariel")]), "Moored.", "Yes.")
    options = {"tools": [moor, api.tool(hail, read_only=True)], "workspace": str(lowtide.workspace)}
    answer = api.run("Come in.", **options)
    assert answer.text == "Moored." and answer.cost > 0
    moored, taken, wrong, hailed = (result.text for result in lowtide.events(Result))
    assert moored == '{"at":{"quay":"东","number":2},"side":"port","lines":null}'
    assert "berth is taken" in taken and "$.berth.number" in wrong and hailed == "Ahoy, Ariel!"
    spec = server.steps[0].body["tools"][-2]["function"]
    assert (spec["description"], spec["parameters"]["required"]) == (moor.__doc__, ["berth"])
    assert spec["parameters"]["properties"]["side"]["enum"] == ["port", "starboard"]
    assert api.run("Sure?", session=answer.session, **options).text == "Yes."
    assert "Moored." in server.steps[-1].text


def test_failure_raises_and_bad_input_is_refused(lowtide, server):
    server.script(Fail(401, "Invalid API key"))
    with pytest.raises(api.RunFailed, match="Invalid API key") as failed:
        api.run("Go.", workspace=lowtide.workspace)
    assert failed.value.session == lowtide.sessions.latest()
    for wrong in ({"tools": [lambda: 1]}, {"tools": [print]}, {"permission_mode": "all"}):
        with pytest.raises(api.LowtideError):
            api.Agent(**wrong)


@pytest.mark.anyio
async def test_leaving_a_stream_interrupts_the_turn(lowtide, server):
    server.script(stall := Stall("Half"), "Whole.")
    async with api.Agent(workspace=lowtide.workspace) as agent:
        async with aclosing(agent.stream("Go.")) as events:
            async for event in events:
                if isinstance(event, api.Delta):
                    break
        assert await asyncio.to_thread(stall.closed.wait, 30)
        *events, answer = [event async for event in agent.stream("Again.")]
    assert "".join(e.text for e in events if isinstance(e, api.Delta)) == answer.text == "Whole."
    # The sync form, in a thread whose loop is running, as in a notebook.
    assert api.run("More.", workspace=lowtide.workspace, resume=True).session == answer.session


def test_a_run_imports_no_optional_part(lowtide, harbour):
    lowtide.configure({"mcp": {"mcpServers": {"harbour": harbour}}})
    traced = lowtide.run("Go.", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in traced.splitlines()}
    assert "lowtide.tools.mcp.settings" in imported
    assert not imported & {"mcp", "acp", "pydantic", "lowtide.api", "lowtide.config.install"}


def test_a_missing_extra_says_how_to_get_it(lowtide):
    code = "import sys; sys.modules['acp'] = None; from lowtide.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "acp"], capture_output=True, text=True)
    assert done.returncode == 2 and "acp" in done.stderr.partition("lowtide[")[2]
    assert "] @ file://" in done.stderr


@pytest.mark.anyio
async def test_clear_session_runs_micro_compaction_by_hand(lowtide, server):
    lowtide.configure({"compaction-micro": {"clearableTools": ["read"], "auto": False}})
    server.script(*reads(lowtide, 5))
    async with api.Agent(workspace=lowtide.workspace) as agent:
        await agent.run("Read.")
        assert agent.clear_session() > 1_500
        await agent.run("Go on.")
    assert server.steps[-1].text.count("result cleared") == 2


def test_images_are_attached_by_a_program_and_on_the_command_line(lowtide, server):
    lowtide.configure(images=True)
    PIL.Image.new("RGB", (2400, 24)).save(wide := lowtide.workspace / "wide.png")
    api.run("Which?", images=["wide.png", wide.read_bytes()], workspace=lowtide.workspace)
    lowtide("run", "--image", "wide.png", "--until", "true", "And this?")
    assert [sum(message.images for message in seen.messages) for seen in server.steps] == [2, 1]
    assert "gone.png" in lowtide("run", "--image", "gone.png", "This?", status=2).stderr
