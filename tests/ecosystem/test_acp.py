"""`lowtide acp`, driven by the SDK's own client."""

import asyncio
import io
import os
import subprocess
from base64 import b64encode
from contextlib import asynccontextmanager

import acp
import PIL.Image
import pytest
from acp import schema
from driver import COMMAND
from scripted import Fail, Hold, Say, Stall, call
from work import reached, reads

from lowtide.core.events import Queued, User

pytestmark = pytest.mark.anyio
ANSWER = "All done here.\n\nChanged 1 file (+1 −1): a.txt\n\n"


class Editor:
    def __init__(self):
        self.updates, self.questions, self.answers = [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append(tool_call)
        wanted = self.answers.pop(0)
        chosen = next(
            option.option_id for option in options if wanted in (option.kind, option.name)
        )
        outcome = schema.AllowedOutcome(option_id=chosen, outcome="selected")
        return schema.RequestPermissionResponse(outcome=outcome)

    async def create_elicitation(self, message, mode, **_):
        self.questions.append(mode.requested_schema.properties["answer"])
        content = {"answer": self.answers.pop(0)}
        return schema.AcceptElicitationResponse(action="accept", content=content)

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    async def say(self, text, *more):
        self.updates.clear()
        prompt = [schema.TextContentBlock(text=text), *more]
        return (await self.agent.prompt(session_id=self.session, prompt=prompt)).stop_reason


@asynccontextmanager
async def editing(lowtide, servers=(), **capabilities):
    editor = Editor()
    place = {"env": dict(os.environ), "cwd": lowtide.folder, "use_unstable_protocol": True}
    place["transport_kwargs"] = {"stderr": asyncio.subprocess.PIPE}
    async with acp.spawn_agent_process(editor, COMMAND, "acp", **place) as (agent, process):
        offered = schema.ClientCapabilities.model_validate(capabilities)
        editor.greeting = await agent.initialize(acp.PROTOCOL_VERSION, offered)
        assert editor.greeting.agent_capabilities.load_session
        editor.opened = await agent.new_session(str(lowtide.workspace), mcp_servers=list(servers))
        editor.agent, editor.session = agent, editor.opened.session_id
        yield editor
    assert process.returncode == 0
    assert b"Traceback" not in await process.stderr.read()


async def test_a_turn_streams_with_diffs_and_loads_again(lowtide, server):
    (lowtide.workspace / "a.txt").write_text("one\ntwo\n")
    edit = call("edit", file_path="a.txt", old_string="two", new_string="二")
    read = call("read", file_path="a.txt")
    server.script(Say(calls=[read], reasoning="Look first."), Say(calls=[edit]), "All done here.")
    note = schema.TextResourceContents(uri="file:///notes/%E6%BD%AE.md", text="Use Chinese.")
    async with editing(lowtide) as editor:
        attached = schema.EmbeddedResourceContentBlock(resource=note)
        assert await editor.say("Change it.", attached) == "end_turn"
        assert "/notes/潮.md:\n```\nUse Chinese." in server.steps[0].text
        assert editor.text() == ANSWER
        assert editor.text("agent_thought_chunk") == "Look first."
        assert [update.kind for update in editor.of("tool_call")] == ["read", "edit"]
        diff = editor.of("tool_call_update")[1].content[0]
        assert (diff.old_text, diff.new_text) == ("one\ntwo\n", "one\n二\n")
        assert diff.path == str(lowtide.workspace.resolve() / "a.txt")
        assert editor.of("usage_update")[-1].size == server.window
    async with editing(lowtide) as second:
        listed = await second.agent.list_sessions(str(lowtide.workspace))
        assert editor.session in [each.session_id for each in listed.sessions]
        await second.agent.load_session(str(lowtide.workspace), editor.session, mcp_servers=[])
        assert second.text("user_message_chunk").startswith("Change it.")
        assert second.text() == ANSWER and len(second.of("tool_call_update")) == 2
        assert "compact" in [
            c.name for c in second.of("available_commands_update")[-1].available_commands
        ]
        second.session = editor.session
        await second.say("And now?")
    assert "All done here." in server.steps[-1].text and not server.violations


async def test_permissions_modes_commands_and_the_editors_mcp_server(lowtide, server, harbour):
    tide = Say(calls=[call("mcp_call", server="port", tool="tide", arguments={"port": "Brest"})])
    stdio = schema.McpServerStdio(name="port", env=[], **harbour)
    async with editing(lowtide, [stdio]) as editor:
        assert editor.opened.modes.current_mode_id == "workspace-write"
        editor.answers = ["reject_once", "allow_always"]
        server.script(tide, tide, tide, "Done.")
        await editor.say("When?")
        ended = editor.of("tool_call_update")
        assert [update.status for update in ended] == ["failed", "completed", "completed"]
        assert [q.tool_call_id for q in editor.questions] == [u.tool_call_id for u in ended[:2]]
        assert "06:12" in ended[2].content[0].content.text

        await editor.agent.set_session_mode(editor.session, "read-only")
        editor.answers = ["reject_once"]
        server.script(Say(calls=[call("write", file_path="b.txt", content="b")]), "Refused.")
        await editor.say("Write.")
        assert not editor.answers and not (lowtide.workspace / "b.txt").exists()

        assert await editor.say("/permissions full-access") == "end_turn"
        assert "* full-access" in editor.text()
        assert editor.of("current_mode_update")[0].current_mode_id == "full-access"


async def test_cancelling_and_failing_leave_the_session_usable(lowtide, server):
    async with editing(lowtide) as editor:
        server.script(stall := Stall("Half a"), Fail(401, "Invalid API key"))
        turn = asyncio.create_task(editor.say("Go."))
        await reached(stall)
        await editor.agent.cancel(editor.session)
        assert await turn == "cancelled"
        with pytest.raises(acp.RequestError, match="Invalid API key"):
            await editor.say("Again.")
        await editor.say("/effort high")
        server.script("Retried.")
        assert await editor.say("/retry") == "end_turn" and editor.text() == "Retried."
        assert server.steps[-1].body["reasoning_effort"] == "high"
        server.script("Back.")
        with pytest.raises(acp.RequestError, match="no command /nope"):
            await editor.say("/nope")
        with pytest.raises(acp.RequestError, match="absolute path"):
            await editor.agent.new_session("relative", mcp_servers=[])
        assert await editor.say("Once more.") == "end_turn" and editor.text() == "Back."


async def test_with_buttons_alone_edits_are_previewed_and_plans_accepted(lowtide, server):
    write = Say(calls=[call("write", file_path="b.txt", content="潮\n")])
    async with editing(lowtide) as editor:
        await editor.agent.set_session_mode(editor.session, "read-only")
        editor.answers = ["No, and say why"]
        server.script(write)
        assert await editor.say("Write.") == "cancelled" and "Say why" in editor.text()
        assert editor.questions[0].content[0].new_text == "潮\n" and len(server.steps) == 1

        await editor.agent.set_session_mode(editor.session, "workspace-write")
        await editor.agent.set_session_mode(editor.session, "plan")
        editor.answers = ["Yes"]
        server.script("<plan>\nWrite b.\n</plan>", write)
        await editor.say("Plan it.")
        assert editor.text().startswith("<plan>\n\nWrite b.\n")
        assert editor.of("current_mode_update")[-1].current_mode_id == "workspace-write"
        assert (lowtide.workspace / "b.txt").exists()
        assert "Changed 1 file" in editor.text()

        await editor.say("/diff")
        assert editor.text().startswith("```diff") and "+潮" in editor.text()
        editor.answers = ["Write.", "The files and the conversation"]
        await editor.say("/rewind")
        assert "To change and send:\n```\nWrite.\n" in editor.text()
        assert not (lowtide.workspace / "b.txt").exists()


async def test_with_forms_a_plan_is_edited_and_a_refusal_explained(lowtide, server):
    outside = Say(calls=[call("write", file_path=str(lowtide.folder / "b.txt"), content="b")])
    server.script("<plan>\nWrite b.\n</plan>", outside)
    (skill := lowtide.user_home / ".claude/skills/tides/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("---\ndescription: Mine\n---\nMind the neaps.\n")
    async with editing(lowtide, elicitation={"form": {}}) as editor:
        editor.answers = ["edit", "Write c.", "accept", "No, and say why", "Not out there."]
        assert await editor.say("/plan a file") == "end_turn"
        assert editor.questions[1].default == "Write b." and not editor.answers
        await editor.say("/tides")
        assert "Mind the neaps." in server.steps[-1].text
    assert "Write c." in server.steps[1].text and "Not out there." in server.steps[2].text


async def test_steering_queueing_images_todos_and_a_subagents_calls(lowtide, server):
    lowtide.configure(images=True)
    PIL.Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    image = schema.ImageContentBlock(data=b64encode(png.getvalue()).decode(), mime_type="image/png")
    todos = call("todo_write", todos=[{"content": "Add b", "status": "in_progress"}])
    write = call("write", file_path="b.txt", content="b")
    server.script(hold := Hold(Say(calls=[todos, call("subagent", prompt="Add b.")])))
    server.script(Say(calls=[write]), "Added.", "Steered.", "Queued.")
    async with editing(lowtide) as editor:
        sent = [asyncio.create_task(editor.say("Copy this.", image))]
        await reached(hold)
        sent += [asyncio.create_task(editor.say(text)) for text in ("/queue Later.", "Now.")]
        while len(lowtide.events(Queued)) < 2:
            await asyncio.sleep(0.01)
        hold.release()
        assert await asyncio.gather(*sent) == ["end_turn"] * 3
        assert editor.of("plan")[0].entries[0].content == "Add b"
        inner = editor.of("tool_call")[2]
        ended = next(
            u for u in editor.of("tool_call_update") if u.tool_call_id == inner.tool_call_id
        )
        assert inner.title == "subagent: write b.txt" and ended.content[0].new_text == "b\n"
    said = [(user.text, user.steers, len(user.images)) for user in lowtide.events(User)]
    assert said == [("Copy this.\n[image 1]", False, 1), ("Now.", True, 0), ("Later.", False, 0)]


async def test_live_output_goals_jobs_and_the_offer_of_a_first_run(lowtide, server):
    server.script(Say(calls=[call("bash", command="echo begun; sleep 60")]))
    async with editing(lowtide, auth={"terminal": True}) as editor:
        await editor.agent.set_session_mode(editor.session, "full-access")
        turn = asyncio.create_task(editor.say("Go."))
        async with asyncio.timeout(20):
            while not editor.of("tool_call_update"):
                await asyncio.sleep(0.01)
        await editor.agent.cancel(editor.session)
        assert await turn == "cancelled"
        live, ended = editor.of("tool_call_update")
        assert live.status is None and "begun" in live.content[0].content.text
        assert "begun" in ended.content[0].content.text

        server.script(Say(calls=[call("bash", command="sleep 60", run_in_background=True)]))
        await editor.say("/goal --until true Start it.")
        assert "The goal is met." in editor.text()
        await editor.say("/jobs")
        assert "sleep 60" in editor.text()

        (lowtide.home / "config.yml").unlink()
        with pytest.raises(acp.RequestError, match="lowtide setup") as refusal:
            await editor.agent.new_session(str(lowtide.workspace), mcp_servers=[])
        assert refusal.value.code == acp.RequestError.auth_required().code
    (method,) = editor.greeting.auth_methods
    assert "`lowtide setup` asks" in lowtide("acp", *method.args, status=2).stderr


async def test_a_thread_reopens_where_it_went_on_and_no_looser(lowtide):
    async with editing(lowtide) as editor:
        await editor.say("First.")
        await editor.agent.set_session_mode(editor.session, "read-only")
        await editor.say("/fork")
        await editor.say("Second.")
        await editor.agent.close_session(editor.session)
        with pytest.raises(acp.RequestError, match="worked in"):
            await editor.agent.load_session(str(lowtide.user_home), editor.session, mcp_servers=[])
        here = str(lowtide.workspace)
        loaded = await editor.agent.load_session(here, editor.session, mcp_servers=[])
        assert loaded.modes.current_mode_id == "read-only"
        assert editor.text("user_message_chunk") == "First.Second."


async def test_a_summary_shows_while_it_is_written(lowtide, server):
    server.script(*reads(lowtide, 8))
    async with editing(lowtide) as editor:
        await editor.say("Look.")
        await editor.say("/compact")
    (started,), (ended,) = editor.of("tool_call"), editor.of("tool_call_update")
    assert (started.title, started.status) == ("Writing a summary", "in_progress")
    assert (ended.tool_call_id, ended.status) == (started.tool_call_id, "completed")


def test_input_that_is_no_pipe_is_refused(lowtide):
    process = lowtide.start("acp", stdin=subprocess.DEVNULL)
    assert "pipes" in process.communicate(timeout=60)[1] and process.returncode == 2
