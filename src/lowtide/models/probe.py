"""Five requests that show what works on a route: three steps, a summary and a renewal."""

import asyncio
import os
from collections.abc import AsyncIterator
from typing import Literal

from msgspec import Struct

from lowtide.config.model import Model
from lowtide.core import tokens
from lowtide.core.errors import ModelError
from lowtide.core.events import Envelope, Item, Note, Reply, Result, ToolSpec, User
from lowtide.core.live import Delta, Live, Retrying
from lowtide.core.prices import Usage, cost_of
from lowtide.core.request import Provider, Request
from lowtide.models.explaining import cache_remedy
from lowtide.models.mending import voids_thinking

# Some models cache nothing under 4,096 tokens. They go in a tool's result, as in real work: a
# route may drop the marks on results alone, and a weak model calls no tool after a long prompt.
_RESULT_TOKENS = 5_000
_BLOCK = 384  # caches count in blocks, and leave out a prompt's last tokens
_OUTPUT = 4_096
BUILD_SECONDS = 3  # an automatic cache needs a moment before it can be read
_HEIGHT = "417"
_TOOL = ToolSpec(
    "tide_height",
    "Get today's tide height at a harbour.",
    {"type": "object", "properties": {"harbour": {"type": "string"}}, "required": ["harbour"]},
)
_ASK = "Call tide_height for the harbour Dover. Then tell me the height in one sentence."
_AGAIN = "Say that again in metres."
_SUMMARISE = "Summarise this conversation in two sentences. Call no tool."


class Check(Struct):
    name: str
    verdict: Literal["ok", "failed", "skipped"]
    found: str
    remedy: str = ""


class Probe:
    """`model` has been looked up. A failure of the first request is raised."""

    def __init__(self, model: Model, provider: Provider) -> None:
        self._model, self._provider = model, provider
        self._session = f"check-{os.urandom(6).hex()}"
        # The cache must start cold, so no two checks begin alike.
        system = f"Session {self._session}. You answer questions about tides, using your tool."
        self._envelope = Envelope(system, [_TOOL], 0, 0)
        self._signals: list[Live] = []
        self.usages: list[Usage | None] = []

    @property
    def cost(self) -> float | None:
        costs = [cost_of(usage, self._model.config.prices) for usage in self.usages]
        return None if None in costs else sum(cost or 0 for cost in costs)

    async def checks(self) -> AsyncIterator[Check]:
        items: list[Item] = [User(_ASK, 0)]
        first = await self._step(items)
        yield _usage(first)
        answer = f"{self._log()}\n\nToday the tide at Dover is {_HEIGHT} cm high."
        results: list[Item] = [Result(call.id, call.name, answer, 0) for call in first.calls[:1]]
        results += [Result(call.id, call.name, "As above.", 0) for call in first.calls[1:]]
        items += results or [User(answer, 0)]
        try:
            second = await self._step(items)
        except ModelError as error:
            yield Check("tools", "failed", f"the request after the first reply failed: {error}")
            return
        yield self._streaming()
        yield _tools(first, second)
        yield self._reasoning(first)
        if not self._model.traits.cache_marks:
            await asyncio.sleep(BUILD_SECONDS)
        sent = items[:-1]
        follows: list[Item] = [Result(call.id, call.name, "As above.", 0) for call in second.calls]
        later = {
            "cache": self._request([*items, *follows, User(_AGAIN, 0)], "step"),
            "summary": self._request([*sent, Note(_SUMMARISE, 0)], "compaction"),
            "renewal": self._request(sent, "keep-warm"),
        }
        for name, request in later.items():
            yield await self._repeat(name, request, second)
        yield self._refusals()

    def _request(
        self, items: list[Item], purpose: Literal["step", "compaction", "keep-warm"]
    ) -> Request:
        output = min(_OUTPUT, self._model.config.max_output_tokens or _OUTPUT)
        return Request(self._envelope, items, output, purpose, self._session)

    async def _step(self, items: list[Item]) -> Reply:
        """The reply, which is added to `items`."""
        reply = await self._ask(self._request(list(items), "step"))
        reply.model, reply.seq = self._model.id, len(items) + 1
        items.append(reply)
        return reply

    async def _ask(self, request: Request) -> Reply:
        reply = await self._provider.complete(request, self._signals.append)
        self.usages.append(reply.usage)
        return reply

    def _log(self) -> str:
        size = min(_RESULT_TOKENS, (self._model.config.context_window or 0) // 4)
        line = "On day {} the water rose and fell as usual, and the boats went out on time."
        count = size // tokens.estimate(line)
        return "\n".join(["Harbour log:", *map(line.format, range(1, count + 1))])

    def _streaming(self) -> Check:
        pieces = sum(1 for signal in self._signals if isinstance(signal, Delta))
        if pieces > 4:  # two whole replies are at most a text and a reasoning each
            return Check("streaming", "ok", f"the replies came in {pieces} pieces")
        remedy = "Turn streaming on at the gateway, or raise idleTimeoutSeconds for long replies."
        return Check("streaming", "failed", "the replies came whole", remedy)

    def _reasoning(self, first: Reply) -> Check:
        if first.reasoning is None:
            return Check("reasoning", "skipped", "the model showed none")
        if any(voids_thinking(refusal) for refusal in self._refused()):
            remedy = "The route alters thinking blocks. Use provider anthropic on it, if you can."
            return Check("reasoning", "failed", "it was refused when sent back", remedy)
        return Check("reasoning", "ok", "it was accepted when sent back")

    async def _repeat(self, name: str, request: Request, step: Reply) -> Check:
        try:
            reply = await self._ask(request)
        except ModelError as error:
            return Check(name, "failed", str(error))
        if request.purpose == "compaction" and (reply.calls or not reply.text.strip()):
            remedy = "Folds will fall back to an uncached request. Consider a summarizationModel."
            return Check(name, "failed", "the model wrote none", remedy)
        return self._hit(name, earlier=step, later=reply)

    def _hit(self, name: str, *, earlier: Reply, later: Reply) -> Check:
        """Whether `later` read from the cache all that was sent for `earlier`."""
        if not (earlier.usage and later.usage):
            return Check(name, "skipped", "with no token counts, hits cannot be seen")
        read, stored = later.usage.cache_read, earlier.usage.input
        found = f"{min(read or 0, stored):,} of {stored:,} earlier tokens were read from the cache"
        if read and read >= stored - _BLOCK:
            return Check(name, "ok", found)
        remedy = cache_remedy(self._model, self._model.traits)
        if name != "renewal" and earlier.reasoning and not self._model.traits.cache_marks:
            remedy += (
                " If only the renewal hits, the chat template drops earlier reasoning at a new"
                " user message: put the model's switch for keeping it in extraBody."
            )
        return Check(name, "failed", "no hits were reported" if read is None else found, remedy)

    def _refused(self) -> list[str]:
        retries = (signal for signal in self._signals if isinstance(signal, Retrying))
        return [retry.error for retry in retries if retry.fault in ("invalid", "bad_request")]

    def _refusals(self) -> Check:
        if refused := self._refused():
            remedy = "lowtide goes on without what is refused, at one more request a start."
            return Check("fields", "failed", " ".join(dict.fromkeys(refused)), remedy)
        return Check("fields", "ok", "the route took every field")


def _usage(reply: Reply) -> Check:
    if reply.usage:
        return Check("usage", "ok", f"{reply.usage.input:,} tokens in, {reply.usage.output:,} out")
    remedy = "Sizes and costs will be estimates. Have the gateway pass `stream_options` on."
    return Check("usage", "failed", "the server counted no tokens", remedy)


def _tools(first: Reply, second: Reply) -> Check:
    if not any(call.name == _TOOL.name for call in first.calls):
        remedy = (
            "Use a model trained for tools. llama.cpp needs --jinja, and vLLM needs "
            "--enable-auto-tool-choice and a --tool-call-parser."
        )
        return Check("tools", "failed", "the model made no call", remedy)
    if _HEIGHT not in second.text:
        remedy = "The server may drop results or cut the prompt; check its window. Or try again."
        return Check("tools", "failed", "the model called, but did not use the result", remedy)
    return Check("tools", "ok", "the model called a tool and used its result")
