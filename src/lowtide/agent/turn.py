"""One turn: a prompt, then steps until the model answers and nothing tells it to go on."""

import asyncio
from contextlib import suppress

from lowtide.agent.attachments import attach
from lowtide.agent.options import Options
from lowtide.agent.progress import Cycles, fault_in
from lowtide.agent.routing import Router
from lowtide.agent.toolrun import run_calls
from lowtide.core.errors import ContextFull, LowtideError, ModelError, StorageError
from lowtide.core.events import Cause, Continued, Reply, TurnEnd
from lowtide.core.live import Delta, Emit, Live, Retrying
from lowtide.core.outcome import Outcome
from lowtide.core.request import Request
from lowtide.plugins import Continue, Host, Prompt, Stop
from lowtide.tools import masking

_MOST_FAULTS = 3  # replies in a row that are neither an answer nor a call
_CUT_OFF = "The reply was cut off at the output limit. Ask to go on, or raise maxOutputTokens."
_FILTERED = "The provider's content filter stopped the reply."


class Turn:
    def __init__(self, host: Host, router: Router, options: Options) -> None:
        self._host, self._router, self._options = host, router, options
        self.delivered: list[int] = []  # the queued messages that have steered it
        self._streamed: list[Delta] = []
        self._cycles = Cycles()
        self._steps = self._faults = 0
        self._spent_before = host.spent
        host.cost_limit = None if options.max_cost is None else host.spent + options.max_cost

    async def run(self, opening: Prompt | Continue, queued: int | None = None) -> Outcome:
        """However it ends, the session is left valid."""
        try:
            await self._open(opening, queued)
            outcome = None
            while outcome is None:
                outcome = await self._step()
        except asyncio.CancelledError:
            await self._finish(Outcome("", "interrupted"))
            raise
        except LowtideError as error:
            message = self._host.session.spills.redactor.text(str(error))
            outcome = Outcome(message, "failed", _cause_of(error))
        await self._finish(outcome)
        return outcome

    async def _open(self, opening: Prompt | Continue, queued: int | None) -> None:
        host = self._host
        host.engine.close_open_calls()
        if isinstance(opening, Continue):
            host.session.append(Continued())
            host.session.note(opening.note)
            return
        if opening.data and (secrets := masking.of(host)):
            await secrets.before("")
        user = host.engine.intake().prompt(opening.text, queued, opening.images)
        if opening.data:
            attach(host, opening.data)
        await host.fire("before_turn", user)

    async def _step(self) -> Outcome | None:
        """Make one request and act on its reply. Return the outcome, if that ends the turn."""
        host = self._host
        if isinstance(stop := await host.decide("before_step") or self._limit_met(), Stop):
            return Outcome(stop.reason, "failed", stop.cause)
        self._deliver_steering()
        reply = await host.engine.step(self._complete)
        self._steps += 1
        if reply.calls:
            self._faults = 0
            results = await run_calls(host, host.engine.intake(len(reply.calls)), reply.calls)
            verdict = self._cycles.check(reply, results) or Continue()
        elif (answered := await self._after_answer(reply)) is None:
            short = reply.finish if reply.finish in ("length", "filtered") else None
            return Outcome(reply.text, cause=short)
        else:
            verdict = answered
        if isinstance(verdict, Stop):
            return Outcome(verdict.reason, "failed", verdict.cause)
        host.session.note(verdict.note)
        return None

    async def _after_answer(self, reply: Reply) -> Continue | Stop | None:
        """What follows a reply with no calls. None lets it stand as the turn's answer."""
        host = self._host
        if reply.finish == "filtered" and not reply.text.strip():
            return Stop(f"{_FILTERED} Put the request another way.", "filtered")
        if fault := fault_in(reply, host.tools):
            return self._ask_again(fault)
        self._faults = 0
        if reply.finish in ("length", "filtered"):
            host.warn(_CUT_OFF if reply.finish == "length" else _FILTERED, code="cut-off")
        if not self._steering():
            verdict = await host.decide("after_turn", reply)
            if isinstance(verdict, Continue | Stop):
                return verdict
        return Continue() if self._steering() else None

    def _ask_again(self, fault: str) -> Continue | Stop:
        self._faults += 1
        if self._faults >= _MOST_FAULTS:
            return Stop(
                f"The model gave no answer in {self._faults} tries. Its last reply {fault}. "
                "/retry asks again, and `lowtide check-model` tries the server's tool calling.",
                "no-answer",
            )
        self._host.tell(f"The model's reply {fault}. Asking again.", code="asking-again")
        return Continue(f"Your last reply {fault}. Make a proper tool call, or give your answer.")

    def _steering(self) -> list[int]:
        return [seq for seq, queued in self._host.session.view.queue.items() if queued.steer]

    def _deliver_steering(self) -> None:
        for seq in self._steering():
            queued = self._host.session.view.queue[seq]
            self._host.engine.intake().prompt(queued.text, seq, queued.images, steers=True)
            if queued.data:
                attach(self._host, queued.data)
            self.delivered.append(seq)
            self._cycles.reset()

    def _limit_met(self) -> Stop | None:
        host, most = self._host, self._options.max_steps
        if most is not None and self._steps >= most:
            reason = f"Stopped after {self._steps} steps (--max-steps). Go on with --continue."
            return Stop(reason, "max-steps")
        for payer in filter(None, (host, host.parent)):
            if payer.cost_limit is not None and payer.spent >= payer.cost_limit:
                spent = host.spent - self._spent_before
                reason = f"Stopped at ${spent:.4f} (--max-cost). Go on with --continue."
                return Stop(reason, "max-cost")
        return None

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
            reply = await self._router.provider(self._host.model).complete(request, follow)
        except ModelError as error:
            self._streamed.clear()
            await self._host.fire("request_error", error)
            raise
        self._streamed.clear()
        return reply

    async def _finish(self, outcome: Outcome) -> None:
        try:
            await self._host.fire("turn_end")
        finally:  # an interrupt may come meanwhile
            self._end(outcome)

    def _end(self, outcome: Outcome) -> None:
        session, engine = self._host.session, self._host.engine
        with suppress(StorageError):  # on a full disk, the next start does the same repair
            text, reasoning = (
                "".join(delta.text for delta in self._streamed if delta.kind == kind)
                for kind in ("text", "reasoning")
            )
            if text.strip():  # the user has read it, so the model should know that it said it
                engine.record(Reply(text, reasoning, finish="interrupted"))
            engine.close_open_calls()
            error = outcome.text if outcome.status == "failed" else None
            session.append(TurnEnd(outcome.status, error, outcome.cause))
            session.sync()


def _cause_of(error: LowtideError) -> Cause:
    if isinstance(error, ModelError):
        return error.fault
    return "context-full" if isinstance(error, ContextFull) else "error"
