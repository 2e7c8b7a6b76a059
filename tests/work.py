"""Made-up work that fills a context: files of a given size, and steps that read them."""

import asyncio
from itertools import count, pairwise

from scripted import Say, call

_WORDS = [
    "the",
    "tide",
    "goes",
    "out",
    "and",
    "leaves",
    "each",
    "stone",
    "where",
    "it",
    "can",
    "be",
    "seen",
    "again",
    "by",
    "anyone",
]
_files = count(1)


def prose(tag, tokens):
    """About `tokens` of the scripted server's tokens. No two lines are alike."""
    lines, size = [], 0
    while size < tokens * 4:
        turn = len(lines) % len(_WORDS)
        lines.append(f"{tag} line {len(lines) + 1} {' '.join(_WORDS[turn:] + _WORDS[:turn])}")
        size += len(lines[-1]) + 1
    return "\n".join(lines) + "\n"


def a_read(lowtide, tokens, text=None):
    name = f"file{next(_files)}.dat"
    (lowtide.workspace / name).write_text(text or prose(name, tokens))
    return call("read", file_path=name)


def reads(lowtide, steps, tokens=1000, **say):
    """Steps that each read a new file."""
    return [Say(calls=[a_read(lowtide, tokens)], **say) for _ in range(steps)]


async def work(agent, lowtide, steps, tokens=1000, prompt="Look through the files.", **say):
    """One whole turn of such steps, which must succeed."""
    lowtide.server.script(*reads(lowtide, steps, tokens, **say), "Done.")
    outcome = await agent.submit(prompt)
    assert outcome.status == "done", outcome.text
    assert not lowtide.server.violations


def heard(agent, kind):
    return [event for event in agent.heard if isinstance(event, kind)]


def breaks(server):
    """How many step requests did not simply extend the one before."""
    steps = [seen for seen in server.steps if seen.status == 200]
    return sum(new.messages[: len(old.messages)] != old.messages for old, new in pairwise(steps))


async def reached(step):
    """Wait until the server has got to a `Hold` or a `Stall`."""
    assert await asyncio.to_thread(step.reached.wait, 30)
