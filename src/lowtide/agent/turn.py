"""One turn: a prompt, then steps until the model stops calling tools."""

import asyncio
from contextlib import suppress
from typing import Literal

from lowtide.agent.options import Options, Outcome
from lowtide.agent.toolrun import run_calls
from lowtide.context.engine import Engine
from lowtide.core.errors import LowtideError, ModelError, StorageError
from lowtide.core.events import Reply, Result, TurnEnd
from lowtide.core.live import Delta, Emit, Live, Retrying
from lowtide.core.request import Provider, Request
from lowtide.plugins import Host

# Steps in a row with the same calls: and the same results too, or whatever the results.
_WARN_AT, _STOP_AT, _STOP_ANYWAY_AT = 5, 12, 60
_WAITING = 10  # seconds; a repeated call that takes this long is polling, not looping
_STOPPED_SHORT = {
    "length": "The reply was cut off at the output limit. Ask to go on, or raise maxOutputTokens.",
    "filtered": "The provider's content filter stopped the reply.",
}


class Turn:
    def __init__(self, host: Host, engine: Engine, provider: Provider, options: Options) -> None:
        self._host, self._engine, self._provider, self._options = host, engine, provider, options
        self._streamed: list[Delta] = []
        self._spent_before = engine.view.totals.cost or 0.0
        host.cost_limit = (
            None if options.max_cost is None else self._spent_before + options.max_cost
        )
        self._last: tuple[object, object] = (None, None)
        self._same_calls = self._same_results = 0

    async def run(self, text: str, queued: int | None) -> Outcome:
        """However it ends, the session is left valid."""
        try:
            self._engine.close_open_calls()
            await self._host.fire("before_turn", self._engine.intake().prompt(text, queued))
            answer = await self._steps()
        except asyncio.CancelledError:
            self._end("interrupted")
            raise
        except LowtideError as error:
            message = self._host.session.spills.redactor.text(str(error))
            self._end("failed", message)
            return Outcome(message, "failed")
        self._end("done")
        return Outcome(answer)

    async def _steps(self) -> str:
        host, engine, steps = self._host, self._engine, 0
        while True:
            await host.fire("before_step")
            reply = await engine.step(self._complete)
            if not reply.calls:
                if warning := _STOPPED_SHORT.get(reply.finish):
                    host.warn(warning)
                return reply.text
            results = await run_calls(host, engine.intake(len(reply.calls)), reply.calls)
            steps += 1
            self._check_limits(steps)
            self._check_progress(reply, results)

    async def _complete(self, request: Request, emit: Emit) -> Reply:
        def follow(event: Live) -> None:
            if isinstance(event, Delta):
                self._streamed.append(event)
            elif isinstance(event, Retrying):
                self._streamed.clear()
            emit(event)

        # Once the request is on its way: the disk catches up while the model thinks.
        asyncio.get_running_loop().call_later(0.01, self._host.session.sync)
        try:
            reply = await self._provider.complete(request, follow)
        except ModelError as error:
            self._streamed.clear()
            await self._host.fire("request_error", error)
            raise
        self._streamed.clear()
        return reply

    def _check_limits(self, steps: int) -> None:
        options, spent = self._options, (self._engine.view.totals.cost or 0) - self._spent_before
        if options.max_steps is not None and steps >= options.max_steps:
            raise LowtideError(f"Stopped after {steps} steps (--max-steps). Go on with --continue.")
        if options.max_cost is not None and spent >= options.max_cost:
            raise LowtideError(f"Stopped at ${spent:.4f} (--max-cost). Go on with --continue.")

    def _check_progress(self, reply: Reply, results: list[Result]) -> None:
        if sum(result.seconds or 0 for result in results) >= _WAITING:
            self._last = (None, None)
        step = [(c.name, c.arguments) for c in reply.calls], [result.text for result in results]
        self._same_calls = self._same_calls + 1 if step[0] == self._last[0] else 1
        self._same_results = self._same_results + 1 if step == self._last else 1
        self._last = step
        if self._same_results >= _STOP_AT or self._same_calls >= _STOP_ANYWAY_AT:
            raise LowtideError(
                f"Stopped: the model made the same {reply.calls[0].name} call {self._same_calls} "
                "times in a row. Tell it what to try instead."
            )
        if self._same_results == _WARN_AT:
            self._host.session.note(
                f"You have made the same call {_WARN_AT} times with the same result. "
                "Try something else, or tell the user what blocks you."
            )

    def _end(
        self, outcome: Literal["done", "interrupted", "failed"], error: str | None = None
    ) -> None:
        with suppress(StorageError):  # on a full disk, the next start does the same repair
            text, reasoning = (
                "".join(delta.text for delta in self._streamed if delta.kind == kind)
                for kind in ("text", "reasoning")
            )
            if text.strip():  # the user has read it, so the model should know that it said it
                self._engine.record(Reply(text, reasoning, finish="interrupted"))
            self._engine.close_open_calls()
            self._host.session.append(TurnEnd(outcome, error))
            self._host.session.sync()
