"""The model's side of a replay: what each request would use, and the summaries."""

import asyncio
import re

from msgspec import Struct

from lowtide.context.compaction.summary import TOKENS_A_WORD
from lowtide.core import tokens
from lowtide.core.events import Envelope, Note, Reply, Route
from lowtide.core.live import Emit
from lowtide.core.prices import Usage
from lowtide.core.request import Request
from lowtide.insight.replay.cache import PrefixCache

_ASKED = re.compile(r"about (\d+) words")  # it reads its instruction, as a model would
_THINKING = 1_000  # tokens before a summary
_WORDS_A_NAME = 10
_FILLER = "The work so far is described here, at the length that such summaries have. "
_TOKENS_A_SECOND = 60
_LONGEST_STEPS = 8  # that a summary takes, whatever the log's clock says


class ReplaySetup(Struct, frozen=True, kw_only=True):
    """The model to replay on. `route` has a window and an output limit."""

    route: Route
    envelope: Envelope
    recorded: bool  # it is the model that the session ran on, so its token counts carry over
    summary_route: Route | None = None  # another model that writes the summaries


class StandIn:
    """It keeps the replay's clock. `scale` is the model's tokens for each estimated one."""

    def __init__(self, setup: ReplaySetup, scale: float) -> None:
        self.now, self.steps, self.peak = 1.0, 0, 0
        self._setup, self._scale = setup, scale
        prices = setup.route.prices
        self._pays_to_write = bool(prices and prices.cache_write is not None)
        self.cache = PrefixCache(
            setup.route.cache_ttl, scale, keeps_replies=not self._pays_to_write
        )
        self._lately: dict[str, None] = {}  # names that calls have used, newest last
        self._work_goes_on = False

    def used(self, name: str) -> None:
        self._lately.pop(name, None)
        self._lately[name] = None

    async def pass_time(self, until: float) -> None:
        """A summary in the background starts, or ends if it has had long enough."""
        self.now, self._work_goes_on = max(self.now, until), True
        await asyncio.sleep(0)  # its task runs,
        await asyncio.sleep(0)  # and then the callback that logs it
        self._work_goes_on = False

    def usage(self, request: Request, output: int) -> Usage:
        if self._pays_to_write and not request.cache:
            return Usage(self._size(request), output, cache_read=0)
        prompt, hit = self.cache.send(request, self.now)
        if request.purpose == "step":
            self.peak = max(self.peak, prompt)
        written = prompt - hit if self._pays_to_write else None
        return Usage(prompt, output, cache_read=hit, cache_write=written)

    async def renew(self, request: Request, emit: Emit) -> Reply:
        return Reply(usage=self.usage(request, output=1))

    async def summarise(self, request: Request, emit: Emit) -> Reply:
        """As long as it was asked to be. It knows which names were used lately, and no future."""
        instruction = request.items[-1]
        words = int(_ASKED.findall(instruction.text if isinstance(instruction, Note) else "")[-1])
        size = min(round(words * TOKENS_A_WORD), request.max_tokens)
        names = " ".join(list(self._lately)[::-1][: words // _WORDS_A_NAME])
        text = tokens.head(f"{_FILLER}{names}\n{_FILLER * (size // 10)}", size)
        output = min(
            round(size * self._scale) + (0 if request.terse else _THINKING), request.max_tokens
        )
        if self._setup.summary_route:
            usage = Usage(self._size(request), output, cache_read=0)
        else:
            usage = self.usage(request, output)
        ready, last_step = self.now + output / _TOKENS_A_SECOND, self.steps + _LONGEST_STEPS
        # If this runs while no time passes, the engine is waiting for it.
        while self._work_goes_on and self.now < ready and self.steps < last_step:
            await asyncio.sleep(0)
        return Reply(text, usage=usage)

    def _size(self, request: Request) -> int:
        return round(request.tokens * self._scale)
