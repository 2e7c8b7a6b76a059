"""Plan mode and goals: plugins whose state is in the log, and which leave the prefix alone."""

import asyncio
import json
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Fail, Say, Stall, call
from work import breaks, heard, prose, reached, work

from lowtide.agent.goal_options import goal_command, parse_goal
from lowtide.core.errors import UsageError
from lowtide.core.events import Checkpoint, Result

pytestmark = pytest.mark.anyio
PLAN = "Here it is.\n<plan>\n1. Write tides.txt\n</plan>"
WRITE = Say(calls=[call("write", file_path="tides.txt", content="low")])


def answering(*answers):
    left = list(answers)

    async def question(asked):
        return left.pop(0)

    return question


def endless_work(server):
    numbers = count()
    server.fallback = lambda _: Say(calls=[call("read", file_path=f"f{next(numbers)}")])


async def test_nothing_changes_until_the_plan_is_accepted_even_after_a_restart(
    lowtide, server, sandbox
):
    touch = Say(calls=[call("bash", command="touch by-bash")])
    server.script(WRITE, PLAN, touch, "Still planning.")
    async with lowtide.agent() as agent:
        await agent.submit("/plan Record the tides.")
        assert heard(agent, Result)[0].ended == "declined"
    async with lowtide.agent(resume=True) as agent:
        await agent.submit("Are you sure?")
        assert not list(lowtide.workspace.iterdir())
        server.script(WRITE, "Done.")
        await agent.submit("/plan accept")
        assert agent.permissions.mode == "full-access" and not agent.host.badges
    assert (lowtide.workspace / "tides.txt").exists() and not breaks(server)
    assert server.steps[0].body["tools"] == server.steps[-1].body["tools"]


async def test_earlier_yes_does_not_let_a_plan_leave_the_sandbox(lowtide, server, sandbox):
    answers = ["deny", "session"]

    async def ask(approval):
        return answers.pop()

    for name in ("before", "during"):
        server.script(Say(calls=[call("bash", command=f"touch {name}", unsandboxed=True)]), "Done.")
    async with lowtide.agent(permission_mode="workspace-write", ask=ask) as agent:
        await agent.submit("Go.")
        await agent.submit("/plan Look.")
    assert [path.name for path in lowtide.workspace.iterdir()] == ["before"]


async def test_edited_plan_starts_from_a_fresh_checkpoint_and_outlives_folds(lowtide, server):
    question = answering("edit", "1. Write neaps.txt", "accept fresh")
    async with lowtide.agent(question=question) as agent:
        await work(agent, lowtide, 6)
        server.script(PLAN, WRITE, "Done.")
        assert (await agent.submit("/plan Record the tides.")).text == "Done."
        started = server.steps[-2]
        assert "neaps.txt" in started.text and "Plan mode is on" not in started.text
        assert not any(message.role == "tool" for message in started.messages)
        await work(agent, lowtide, 8)
        await agent.submit("/compact")
        await agent.submit("Go on.")
    assert len(heard(agent, Checkpoint)) == 2 and "1. Write neaps.txt" in server.steps[-1].text


async def test_fresh_start_is_part_of_the_turn_and_can_be_interrupted(lowtide, server):
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 6)
        server.script(PLAN)
        await agent.submit("/plan Record the tides.")
        server.summary = stall = Stall()
        accepting = asyncio.create_task(agent.submit("/plan accept fresh"))
        await reached(stall)
        assert agent.busy
        await agent.interrupt()
        assert (await accepting).status == "interrupted"
        await agent.submit("/retry")
    assert "Carry it out." in server.steps[-1].text and not heard(agent, Checkpoint)


async def test_undo_takes_back_an_acceptance_or_a_goal(lowtide, server):
    server.script(PLAN, "Done.", Fail(401, "Bad key"))
    async with lowtide.agent() as agent:
        for text in ("/plan Record the tides.", "/plan accept", "/goal Chart them.", "/undo"):
            await agent.submit(text)
        assert not agent.host.badges
        await agent.submit("/undo")
        assert agent.permissions.mode == "read-only"
        await agent.submit("/redo")
        assert agent.permissions.mode == "full-access"
        await agent.submit("/undo")
    async with lowtide.agent(resume=True) as agent:
        assert agent.permissions.mode == "read-only"
        await agent.submit("/plan accept")
    assert server.steps[-1].text.count("The plan that the user accepted") == 1
    assert "1. Write tides.txt\n</harness>" in server.steps[-1].text


async def test_plan_without_tags_is_edited_through_the_editor(lowtide, server):
    server.script("An old answer.", "First, look.")
    async with lowtide.agent() as agent:
        await agent.submit("Hello.")
        await agent.submit("/plan")
        with pytest.raises(UsageError, match="no plan yet"):
            await agent.submit("/plan accept")
        await agent.submit("Plan it.")
        prefill = (await agent.submit("/plan edit")).prefill
        await agent.submit(prefill.replace("look", "leap"))
        await agent.submit("/plan accept")
    assert "First, leap." in server.steps[-1].text


def test_run_until_works_on_while_the_check_fails(lowtide, server):
    server.script("I think it is done.", WRITE, "Now it is.")
    until = ("--permission-mode", "full-access", "--until", "cat 'tides.txt'")
    done = lowtide("run", *until, "--json", "Record the tides; don't stop.")
    assert json.loads(done.stdout.splitlines()[-1])["text"] == "Now it is."
    assert "No such file" in server.steps[1].messages[-1].text and not breaks(server)


async def test_check_has_no_more_rights_than_the_model(lowtide, server, sandbox):
    async with lowtide.agent(permission_mode="read-only") as agent:
        outcome = await agent.submit("/goal --until 'touch made' Try.")
    assert outcome.cause == "blocked" and len(server.steps) == 3
    assert not (lowtide.workspace / "made").exists()


async def test_goal_and_its_count_of_steps_outlive_a_fold_and_a_restart(lowtide, server):
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 8)
        server.script(WRITE, "Partly.", Fail(401, "Bad key"))
        await agent.submit("/goal --max-steps 5 Chart every tide.")
        await agent.submit("/compact")
    endless_work(server)
    before = len(server.steps)
    async with lowtide.agent(resume=True) as agent:
        assert (await agent.submit("/retry")).cause == "max-steps"
        assert len(server.steps) == before + 3 and "GOAL MET" in server.steps[-1].text
        server.script("A plain answer.", "Checked.\n\n**GOAL MET**")
        assert (await agent.submit("Where are we?")).text == "A plain answer."
        assert (await agent.submit("/goal resume")).status == "done"
        assert "No goal" in (await agent.submit("/goal")).text


@pytest.mark.parametrize(
    ("limit", "cause"), [("--max-cost 0.004", "max-cost"), ("--max-minutes=2", "max-time")]
)
async def test_goal_stops_at_its_limit(lowtide, server, limit, cause):
    lowtide.configure(prices={"input": 1, "output": 1})
    endless_work(server)
    async with lowtide.agent(max_steps=10) as agent:
        start = agent.session.clock()
        agent.session.clock = lambda: start + 45 * len(server.steps)
        outcome = await agent.submit(f"/goal {limit} Chart every tide.")
        assert outcome.cause == cause and "/goal resume" in outcome.text
        assert "Paused" in (await agent.submit("/goal")).text


@pytest.mark.parametrize("wrong", ["--untill x Go", "--until 'x Go", "--max-steps 0 Go", "--until"])
def test_wrong_goal_is_refused_with_the_usage(wrong):
    with pytest.raises(UsageError, match="Write /goal"):
        parse_goal(wrong)


@given(text=st.text().filter(str.strip), until=st.text().filter(str.strip))
def test_any_task_and_check_survive_the_command(text, until):
    goal = parse_goal(goal_command(text, until, max_steps=3).removeprefix("/goal"))
    assert (goal.text, goal.until, goal.max_steps) == (text.strip(), until, 3)


async def test_a_long_plan_stays_whole_through_folds_before_and_after_it_is_accepted(
    lowtide, server
):
    plan = prose("step", 4_000).strip()
    async with lowtide.agent() as agent:
        server.script(f"<plan>\n{plan}\n</plan>")
        await agent.submit("/plan Record the tides.")
        for prompt in ("Check it once more.", "/plan accept"):
            await work(agent, lowtide, 8, prompt=prompt)
            await agent.submit("/compact")
            await agent.submit("Go on.")
            assert plan in server.steps[-1].text
    assert len(heard(agent, Checkpoint)) >= 2


async def test_a_goal_may_be_a_prompt_command_and_no_other(lowtide, server):
    async with lowtide.agent() as agent:
        await agent.submit(goal_command("/review tides.py", "true"))
        assert "Review tides.py" in server.steps[0].text and "/review" not in server.steps[0].text
        with pytest.raises(UsageError, match="/compact"):
            await agent.submit(goal_command("/compact", "true"))


async def test_going_back_to_the_cached_effort_is_said_to_cost_nothing(lowtide):
    async with lowtide.agent() as agent:
        await agent.submit("Go.")
        await agent.submit("/effort low")
    async with lowtide.agent(resume=True) as agent:
        assert "/effort default avoids that" in (await agent.submit("/effort high")).text
        assert "misses" not in (await agent.submit("/effort default")).text
