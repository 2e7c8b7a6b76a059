"""Seeded random sessions, settings and faults. What must always hold, holds."""

import asyncio
import json
import random

import pytest
from scripted import SUMMARY, Fail, Say, call
from work import prose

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


@pytest.mark.parametrize("seed", range(24))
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
