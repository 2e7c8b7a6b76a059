"""The scripted model. It follows the tour's script, and simulates usage and a prefix cache."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy

import msgspec

from lowtide.core.events import Call, Item, Reply
from lowtide.core.live import Delta, Emit
from lowtide.core.prices import Usage
from lowtide.core.request import Request
from lowtide.core.tokens import message_tokens

Step = Call | str | Callable[[Request], str]  # a tool call, an answer, or the way to find one

_OFF_SCRIPT = "I am a scripted model, and my script is over. Run `lowtide` to choose a real one."
# It leaves out the user's rule on purpose: the harness, not the summary, has to keep that.
_SUMMARY = """\
- Goal: mend the tide predictions, and check them against the ports' records.
- Files changed: tides/model.py, where the M2 period is now 12.42 hours.
- Findings: every record that was read shows high water later than the old table said.
- Errors: test_high_water failed on the swapped digits; that is mended.
- Decisions: the records need no change.
- Next steps: go on through the records. (A scripted model wrote this summary.)"""


def call(tool: str, **arguments: object) -> Call:
    return Call("", tool, msgspec.json.encode(arguments).decode())


class ScriptedModel:
    """A provider. `pace` is the seconds that it takes over a word."""

    def __init__(self, pace: float = 0.0) -> None:
        self.script: Iterator[Step] = iter(())
        self._pace = pace
        # Else its steps, which take no time, would use up the script before a summary is done.
        self._one_at_a_time = asyncio.Lock()
        self._cached: Sequence[Item] | None = None

    def drop_cache(self) -> None:
        self._cached = None

    async def complete(self, request: Request, emit: Emit) -> Reply:
        async with self._one_at_a_time:
            return await self._answer(request, emit)

    async def _answer(self, request: Request, emit: Emit) -> Reply:
        step = _SUMMARY if request.purpose == "compaction" else next(self.script, _OFF_SCRIPT)
        if isinstance(step, Call):
            reply, written = Reply(calls=[copy(step)]), step.name + step.arguments
        else:
            written = step if isinstance(step, str) else step(request)
            reply = Reply(written)
        await asyncio.sleep(self._pace * 6)
        for word in re.findall(r"\S+\s*", reply.text):
            emit(Delta("text", word))
            await asyncio.sleep(self._pace)
        reply.usage = self._usage(request, written)
        return reply

    async def limits(self) -> None:
        return None

    async def aclose(self) -> None:
        pass

    def _usage(self, request: Request, written: str) -> Usage:
        """A hit is the start that this prompt shares with the last step's."""
        envelope, hit = request.envelope.tokens, 0
        if self._cached is not None:
            hit = envelope
            for item, before in zip(request.items, self._cached, strict=False):
                if item != before:
                    break
                hit += item.tokens
        if request.purpose == "step":
            self._cached = request.items
        prompt = envelope + sum(item.tokens for item in request.items)
        return Usage(prompt, message_tokens(written), hit)
