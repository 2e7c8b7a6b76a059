"""Every call passes one gate, and takes no argument that it would ignore."""

import asyncio

import pytest
from msgspec import Struct
from scripted import Say, ToolCall, call
from work import heard

import lowtide as api
from lowtide import plugins
from lowtide.core.events import Result, User
from lowtide.plugins import Tool

pytestmark = pytest.mark.anyio


class Save(Struct):
    path: str = "../outside.txt"
    text: str = ""


def adding(ran, arguments=Save, **declared):
    async def run(given, call):
        ran.append(given)
        return "ran"

    return [lambda host: host.add_tool(Tool("own", "A tool.", arguments, run, **declared))]


async def result_of(lowtide, made, **options):
    lowtide.server.script(Say(calls=[made]), "Done.")
    async with lowtide.agent(**options) as agent:
        await agent.submit("Go.")
    return heard(agent, Result)[0]


async def test_unknown_argument_is_refused_by_name(lowtide):
    (lowtide.workspace / "build").mkdir()
    result = await result_of(lowtide, call("bash", command="rm -r build", cwd="web"))
    assert (lowtide.workspace / "build").exists() and "`cwd`" in result.text
    nested = call("todo_write", todos=[{"content": "a", "done": True}])
    assert "`done`" in (await result_of(lowtide, nested)).text


@pytest.mark.parametrize(
    ("arguments", "refused"),
    [
        (Save, True),
        ({"type": "object", "properties": {"path": {"type": "string"}}}, True),
        ({"type": "object", "properties": {}, "additionalProperties": True}, False),
        ({"type": "object"}, False),
    ],
)
async def test_plugin_tool_gets_only_the_arguments_that_it_lists(lowtide, arguments, refused):
    ran = []
    made = call("own", path="a", dry_run=True)
    result = await result_of(lowtide, made, plugins=adding(ran, arguments))
    assert ("`dry_run`" in result.text, not ran) == (refused, refused)


async def test_function_is_held_to_read_only_mode(lowtide):
    ran = []

    def deploy():
        ran.append("deploy")

    def look():
        ran.append("look")

    tools = [deploy, api.tool(look, read_only=True)]
    for mode in ("read-only", "workspace-write"):
        lowtide.server.script(Say(calls=[call("deploy"), call("look")]), "Done.")
        async with api.Agent(
            tools=tools, workspace=lowtide.workspace, permission_mode=mode
        ) as agent:
            await agent.run("Go.")
    assert ran == ["look", "deploy", "look"]


@pytest.mark.parametrize(
    ("kind", "written", "allowed"),
    [
        ("edit", '{"path": "inside.txt"}', True),
        ("edit", '{"path": "../outside.txt"}', False),
        ("edit", '{"path": "../outside.txt", "text": "a raw\nnewline"}', False),
        ("edit", "{}", False),
        ("read", '{"path": "../home/config.yml"}', False),
        ("run", '{"path": "ls"}', False),
    ],
)
async def test_plugin_tool_is_judged_by_its_declared_effect(lowtide, kind, written, allowed):
    ran = []
    own = adding(ran, effect=plugins.Declared(kind, "path"))
    made = ToolCall("own", written)
    result = await result_of(lowtide, made, plugins=own, permission_mode="workspace-write")
    assert (bool(ran), result.error) == (allowed, not allowed)


@pytest.mark.parametrize("delegated", [False, True])
async def test_veto_holds_with_full_access_and_a_broken_guard_vetoes(lowtide, server, delegated):
    def guard(asked):
        if "broken" in asked.effect.changed:
            raise KeyError("oops")
        return plugins.Veto("it is frozen") if "frozen" in asked.effect.changed else None

    writes = [call("write", file_path=name, content="") for name in ("broken", "frozen", "free")]
    if delegated:
        server.script(Say(calls=[call("subagent", prompt="Write.")]))
    server.script(Say(calls=writes))
    async with lowtide.agent(plugins=[lambda host: host.on("before_tool", guard)]) as agent:
        await agent.submit("Go.")
    assert [path.name for path in lowtide.workspace.iterdir()] == ["free"]
    assert any("Refused: it is frozen" in seen.text for seen in server.steps)


async def test_reason_for_a_refusal_is_the_users_own_message(lowtide, server):
    asked = []

    async def ask(approval):
        asked.append(approval)
        return plugins.Denial("Call it b.txt.")

    server.script(Say(calls=[call("write", file_path=name, content="one\n") for name in "az"]))
    async with lowtide.agent(permission_mode="read-only", ask=ask) as agent:
        await agent.submit("Go.")
    (result, skipped), (approval,) = heard(agent, Result), asked
    assert (approval.call, approval.hunks[0].lines) == (result.call, [("+", "one")])
    assert result.ended == "declined" and "declined" in result.text and "Skipped" in skipped.text
    last = server.steps[1].messages[-1]
    assert (last.role, last.text) == ("user", "Call it b.txt.") and heard(agent, User)[-1].steers


async def test_interrupt_at_an_approval_declines_the_call(lowtide, server):
    waiting = asyncio.Event()

    async def ask(approval):
        waiting.set()
        await asyncio.Future()

    server.script(Say(calls=[call("write", file_path=name, content="") for name in "ab"]))
    async with lowtide.agent(permission_mode="read-only", ask=ask) as agent:
        turn = asyncio.create_task(agent.submit("Go."))
        await waiting.wait()
        await agent.interrupt()
        await turn
    first, second = heard(agent, Result)
    assert "declined" in first.text and "did not run" in second.text


async def test_interrupt_keeps_the_results_that_were_ready(lowtide, server):
    (lowtide.workspace / "a").write_text("ready")
    read = asyncio.Event()

    async def hang(given, running):
        running.partial = plugins.Output("so far")
        await asyncio.Future()

    def setup(host):
        host.add_tool(Tool("hang", "Hangs.", Save, hang, read_only=True))
        host.on("after_tool", lambda *_: read.set())

    server.script(Say(calls=[call("hang"), call("read", file_path="a")]))
    async with lowtide.agent(plugins=[setup]) as agent:
        turn = asyncio.create_task(agent.submit("Go."))
        await read.wait()
        await agent.interrupt()
        await turn
    stopped, ready = heard(agent, Result)
    assert (stopped.ended, ready.ended) == ("stopped", None)
    assert stopped.text.startswith("so far") and "ready" in ready.text
