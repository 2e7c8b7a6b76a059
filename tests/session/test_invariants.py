"""Seeded random sessions, settings and faults. What must always hold, holds."""

import asyncio
import json
import random
import re

import pytest
from scripted import SUMMARY, Fail, Hold, Say, call
from work import prose, reads

from lowtide.context import recall
from lowtide.context.view import View
from lowtide.core.errors import LowtideError
from lowtide.core.events import Attempt, Reply, Result, User
from lowtide.core.request import Request
from lowtide.models import PROVIDERS
from lowtide.plugins import Output, Tool

pytestmark = pytest.mark.anyio


def text_of(dice, tag):
    size = dice.choice([5, 50, 300, 300, 1_500, 4_000, 30_000])
    odd = "".join(dice.choices("潮水退去😀é\u2028\r\n x", k=size))
    return dice.choice([prose(tag, size), f"{tag} {odd}", f"{tag} {dice.randbytes(size).hex()}"])


def random_settings(dice, lowtide):
    rows = {
        "compaction-basic": {
            "thresholdRatio": dice.choice([0.5, 0.8, 1]),
            "retainRatio": dice.choice([0, 0.16, 0.4]),
            "summarizer": dice.choice(["model", "model", "none"]),
        },
        "compaction-micro": {"clearableTools": dice.choice([[], ["read"]])},
        "tool-result-pruner": dice.choice(
            [False, {}, {"thresholdChars": 600, "headChars": 200, "tailChars": 0}]
        ),
        "spill-policy": dice.choice(
            [False, {}, {"maxInlineTokens": 500}, {"maxInlineTokens": 50_000}]
        ),
        "context-planner": dice.choice([False, {}, {"minContextTokens": 0, "patience": 0.1}]),
    }
    window, provider = dice.choice([8_192, 16_384, 32_768, 65_536]), dice.choice(list(PROVIDERS))
    lowtide.configure(rows, window=window, provider=provider)
    lowtide.server.summary = lambda _: dice.choice(
        [SUMMARY, SUMMARY, "", "OK.", Fail(500), Say(calls=[call("read")]), prose("bloat", 20_000)]
    )


@pytest.mark.parametrize("seed", range(12))
async def test_random_session(lowtide, server, seed):
    dice, originals = random.Random(seed), {}
    random_settings(dice, lowtide)

    async def produce(arguments, this):
        originals[this.id] = text_of(random.Random(arguments["n"]), this.id)
        return Output(originals[this.id])

    def tools(host):
        for name in ("read", "bash"):
            host.add_tool(Tool(name, "Some text.", {"type": "object"}, produce, name == "read"))

    def step(_):
        if (roll := dice.random()) < 0.15:
            return "Done." if roll < 0.12 else dice.choice([Fail(500), Fail(429)])
        names = dice.choices(["read", "bash"], k=dice.choice([1, 1, 1, 2, 7]))
        calls = [call(name, n=dice.random()) for name in names]
        return Say(prose("say", dice.choice([0, 200])), calls, dice.choice([None, "I see."]))

    server.fallback, prompts = step, []
    for turn in range(5):
        async with lowtide.agent(resume=turn > 0, plugins=[tools]) as agent:
            prompts.append(text_of(dice, f"turn{turn}"))
            outcome = await agent.submit(prompts[-1])
            assert outcome.status == "done" or "HTTP 500" in outcome.text or "429" in outcome.text
            try:
                await agent.submit(
                    dice.choice(["/compact", "/undo-compact", "/pin Be kind", "/pins"])
                )
            except LowtideError as refusal:
                assert "failed:" not in str(refusal)

    assert not server.violations and not server.overflows
    every_request_is_rebuilt_from_the_log(lowtide, agent.host.model)
    every_original_is_recalled(lowtide, originals, prompts)
    await any_cut_resumes(lowtide, dice, tools)


COMMANDS = [
    *("/undo", "/undo", "/undo", "/redo", "/rewind 2 conversation", "/undo-compact", "/compact"),
    *("/compact the tests", "/checkpoint edit All is well.", "/pin Be kind", "/clear-results"),
    *("/model other", "/model scripted", "/effort high", "/fork", "/handoff"),
]


@pytest.mark.parametrize("seed", range(6))
async def test_random_commands_while_summaries_are_under_way(lowtide, server, monkeypatch, seed):
    """Each summary says which prompts it saw. One that was taken back is never heard of again."""
    monkeypatch.setattr("lowtide.agent.routing._SUMMARY_GRACE", 0)
    dice, held, standing, undone = random.Random(seed), [], [], []
    server.window = dice.choice([8_192, 16_384, 32_768])
    provider, planner = dice.choice(list(PROVIDERS)), {"minContextTokens": 0, "patience": 0.01}
    models = [server.model(provider), server.model(provider, "other", contextWindow=8_192)]
    lowtide.configure({"context-planner": dice.choice([False, planner, planner])}, models=models)

    def summary(seen):
        text = " ".join([SUMMARY, *sorted(set(re.findall(r"Task-\d+", seen.text)))])
        held.append(Hold(random.Random(seed + len(held)).choice([text, text, text, ""])))
        return held[-1]

    def release():
        for hold in held:
            hold.release()

    async def finish(work):
        """A summary comes when the dice say so, or else once the work stands still."""
        if dice.random() < 0.3:
            release()
        task = asyncio.create_task(work)
        while not task.done():
            events = len(agent.heard)
            await asyncio.wait([task], timeout=0.02)
            if len(agent.heard) == events:
                release()
        return task.result()

    server.summary = summary
    async with lowtide.agent(in_step=False) as agent:
        for turn in range(12):
            server.script(*reads(lowtide, dice.randrange(5), dice.choice([300, 900])), "Done.")
            assert (await finish(agent.submit(f"Task-{turn}"))).status == "done"
            standing, undone = [*standing, f"Task-{turn}"], []
            assert set(re.findall(r"Task-\d+", server.steps[-1].text)) == set(standing)
            for command in dice.choices(COMMANDS, k=dice.randrange(3)):
                try:
                    await finish(agent.submit(command))
                except LowtideError as refusal:
                    assert "failed:" not in str(refusal)
                    continue
                if command == "/redo":
                    standing = undone.pop()
                elif command.startswith(("/undo", "/rewind")) and command != "/undo-compact":
                    undone.append(standing)
                    standing = standing[:-1] if command == "/undo" else standing[:1]
        await finish(agent.engine.compactor.settle())
        assert not agent.engine.view.summarising
        assert View.of(agent.session.events()) == agent.engine.view
    assert not server.violations and not server.overflows


def every_request_is_rebuilt_from_the_log(lowtide, model):
    view, sent, dialect = (
        View(),
        iter(lowtide.server.steps),
        PROVIDERS[model.provider](model).dialect,
    )
    for event in lowtide.events():
        if isinstance(event, Reply) or (isinstance(event, Attempt) and event.purpose == "step"):
            seen = next(sent)
            request = Request(
                view.envelope, view.items, seen.max_tokens, "step", view.header.id, view.rewritten
            )
            assert json.loads(dialect.body(request)) == seen.body
        view.apply(event)
    assert next(sent, None) is None


def every_original_is_recalled(lowtide, originals, prompts):
    session = lowtide.sessions.open(lowtide.sessions.latest(), writable=False)
    expected = {result.seq: originals[result.call] for result in lowtide.events(Result)}
    expected |= dict(zip((user.seq for user in lowtide.events(User)), prompts, strict=True))
    for seq, original in expected.items():
        pages = [recall.Page("", 0, 1)]
        while pages[-1].end < pages[-1].size:
            pages.append(recall.page(session, seq, pages[-1].end, 9_000))
        assert "".join(page.text for page in pages) == original


async def any_cut_resumes(lowtide, dice, tools):
    path, whole = lowtide.log, lowtide.log.read_bytes()
    lowtide.server.fallback = "Done."
    for _ in range(3):
        path.write_bytes(whole[: dice.randrange(len(whole))])
        async with (
            lowtide.agent(session=path.parent.name, plugins=[tools]) as agent,
            asyncio.timeout(60),
        ):
            assert (await agent.submit("Still there?")).status == "done"
    assert not lowtide.server.violations
