"""What the user types while the agent works."""

import asyncio
import random
from itertools import count

import pytest
from scripted import Hold, Say, Stall, call
from work import heard, reached

import lowtide as api
from lowtide.core.errors import UsageError
from lowtide.core.events import TurnEnd, User

pytestmark = pytest.mark.anyio
STEP = Say(calls=[call("read", file_path="a")])


async def sent(agent, text, **how):
    task = asyncio.create_task(agent.submit(text, **how))
    await asyncio.sleep(0)
    return task


@pytest.mark.parametrize("provider", ["openai-compatible", "anthropic", "openai-responses"])
@pytest.mark.parametrize("reply", [STEP, "All done."])
async def test_message_typed_mid_turn_arrives_at_the_next_step(lowtide, server, provider, reply):
    lowtide.configure(models=[server.model(provider)])
    server.script(hold := Hold(reply), "Renamed.", "The later one.")
    async with lowtide.agent() as agent:
        turn = await sent(agent, "Go.")
        await reached(hold)
        later = await sent(agent, "Then the docs.", queue=True)
        steer = await sent(agent, "Call it TimeDelta.")
        hold.release()
        outcomes = await asyncio.gather(turn, steer, later)
    assert [(each.text, each.steered) for each in outcomes] == [
        ("Renamed.", False),
        ("Renamed.", True),
        ("The later one.", False),
    ]
    last = server.steps[1].messages[-1]
    assert (last.role, last.text) == ("user", "Call it TimeDelta.")
    assert len(heard(agent, TurnEnd)) == 2 and not server.violations
    assert server.steps[1].cached == server.steps[0].tokens


async def test_one_queued_prompt_is_withdrawn_and_steering_outlives_an_interrupt(lowtide, server):
    server.script(stall := Stall())
    async with lowtide.agent() as agent:
        turn = await sent(agent, "Go.")
        await reached(stall)
        first, second = await sent(agent, "Wrong."), await sent(agent, "Right.")
        assert agent.withdraw(min(agent.session.view.queue)) == ["Wrong."]
        await agent.interrupt()
        assert [each.status for each in await asyncio.gather(turn, second)] == [
            "interrupted",
            "done",
        ]
        assert (await first).cause == "withdrawn"
    assert [(user.text, user.steers) for user in heard(agent, User)] == [
        ("Go.", False),
        ("Right.", False),
    ]


async def test_program_steers_or_waits_as_it_chooses(lowtide, server):
    server.script(hold := Hold(STEP), "Steered.", "Second.")
    async with api.Agent(workspace=lowtide.workspace) as agent:
        first = asyncio.create_task(agent.run("Go."))
        await reached(hold)
        others = asyncio.gather(
            agent.run("Next."), agent.steer("Use tabs."), agent.run("No."), return_exceptions=True
        )
        await asyncio.sleep(0)
        assert agent.withdraw(max(agent.queued)) == ["No."]
        hold.release()
        second, steered, withdrawn = await others
    assert [(await first).text, steered.text, second.text] == ["Steered.", "Steered.", "Second."]
    assert withdrawn.cause == "withdrawn"


async def test_text_after_a_command_is_used_or_refused(lowtide, server):
    async with lowtide.agent() as agent:
        await agent.submit("The old subject.")
        with pytest.raises(UsageError, match="takes nothing"):
            await agent.submit("/fork and try tabs")
        assert (await agent.submit("/new add a login page")).command is None
    assert [message.text for message in server.steps[1].messages[1:]] == ["add a login page"]


async def test_recalled_text_reaches_the_model_only_when_it_is_sent(lowtide, server):
    server.script("The port is 8443.")
    async with lowtide.agent() as agent:
        await agent.submit("Which port?")
        assert (await agent.submit("/recall 8443")).command == "recall"
        await agent.submit("Go on.")
        await agent.submit("/recall --send")
        await agent.submit("And on.")
    assert [seen.text.count("The port is 8443.") for seen in server.steps] == [0, 1, 2]


@pytest.mark.parametrize("seed", range(5))
async def test_each_message_is_delivered_once_or_withdrawn(lowtide, server, seed):
    chance, numbers = random.Random(seed), count()
    server.fallback = lambda _: (
        Say(calls=[call("read", file_path=f"f{n}")]) if (n := next(numbers)) % 3 else "Done."
    )
    senders, withdrawn = {}, []
    async with lowtide.agent() as agent:
        for number in range(40):
            move = chance.choice(["steer", "steer", "queue", "withdraw", "interrupt", "wait"])
            if move in ("steer", "queue"):
                senders[f"m{number}"] = await sent(agent, f"m{number}", queue=move == "queue")
            elif move == "withdraw":
                withdrawn += agent.withdraw(max(agent.session.view.queue, default=0))
            elif move == "interrupt":
                await agent.interrupt()
            else:
                before = agent.session.view.seq
                while agent.busy and agent.session.view.seq == before:
                    await asyncio.sleep(0)
        outcomes = dict(zip(senders, await asyncio.gather(*senders.values()), strict=True))
        assert not agent.busy and not agent.session.view.queue
    assert sorted([*(user.text for user in heard(agent, User)), *withdrawn]) == sorted(senders)
    assert {text for text, each in outcomes.items() if each.cause == "withdrawn"} == {*withdrawn}
    assert not server.violations
