"""Getting past a refusal, and learning from it what a route really holds."""

from lowtide.context import rewrites
from lowtide.context.budget import Budget, budget_for
from lowtide.context.extension import Fold
from lowtide.context.journal import Journal
from lowtide.context.settings import ContextSettings
from lowtide.context.stages import Stages
from lowtide.context.truncation import shortfall
from lowtide.core.errors import ModelError
from lowtide.core.events import Calibration, Item, Limit, Reply, Route, Undo
from lowtide.core.live import Notice

_RETRIES = 4
_SMALLEST_GUESS = 8_192
_LEAST_ROOM = 600  # tokens beside the envelope, for a prompt and one step
_FIRST_HOLD, _LONGEST_HOLD = 3_600.0, 86_400.0  # seconds for which a learnt window is kept to


class Recovery:
    """Owns `budget`, which shrinks for a while when the route shows a lower limit.

    A refusal in unknown words may be an overflow or anything else. It is treated as one on
    trial: if a smaller request is refused too, history is put back as it was. If that passes,
    nothing is learnt, since a fold also cures faults that have nothing to do with size.
    """

    def __init__(
        self, journal: Journal, settings: ContextSettings, route: Route, stages: Stages
    ) -> None:
        self._journal, self._view = journal, journal.view
        self._settings, self._route, self._stages = settings, route, stages
        self._budgets: dict[int | None, Budget] = {}  # by the learnt window
        self._warned = False
        # Of the request in hand:
        self._refusals = 0
        self._guess: int | None = None  # a window that counts as learnt once the request passes
        self._before_trial: list[Item] | None = None

    @property
    def budget(self) -> Budget:
        limit = self._view.limits.get(self._route.model)
        learnt = limit.window if limit and limit.left(self._journal.clock()) else None
        windows = [window for window in (self._guess, learnt) if window and self._has_room(window)]
        return self._budget_within(min(windows, default=None))

    async def recover(self, error: ModelError) -> None:
        """Return if the next request has a chance. Otherwise raise `error`."""
        view, stages = self._view, self._stages
        doubtful = self._may_be_overflow(error)
        if doubtful and self._before_trial is None:
            self._before_trial = list(view.items)
            return  # once more as it is: a gateway's passing fault must not cost history
        if doubtful or error.fault in ("overflow", "too_large"):
            stated = self._settings.compaction and self._settings.compaction.max_overflow_retries
            self._refusals += 1
            allowed = stated if isinstance(stated, int) else _RETRIES
            if self._refusals <= allowed and await self._shrink(error):
                return
        if self._before_trial is not None and self._before_trial != view.items:
            self._journal.append(Undo(len(view.items), self._before_trial))
        self.reset()
        if error.fault == "overflow" and not stages.automatic:
            remedy = "run /compact" if self._settings.compaction else "enable compaction-basic"
            raise ModelError(f"{error} Automatic compaction is off: {remedy}.", "overflow")
        raise error

    def passed(self) -> None:
        """A request was answered, and its reply is in the view."""
        if self._guess and self._before_trial is None:
            self._learn(self._guess, "refused a larger request")
        elif self._view.meter.stalls and (found := shortfall(self._view)):
            if found.window and found.window < self.budget.window * 0.9:
                self._learn(found.window, "drops input without saying so")
            if not self._warned:
                self._warn(
                    "The server's token counts do not follow the context. It may drop input.",
                    code="input-dropped",
                )
        self.reset()

    def reset(self) -> None:
        """Forget the refusals of the request that is now over."""
        self._guess, self._refusals, self._before_trial = None, 0, None

    def ran_out_of_window(self, reply: Reply, max_tokens: int) -> bool:
        """A length stop that came almost at once: the prompt had left no room for a reply."""
        written = (
            reply.usage.output if reply.usage else len(reply.text + (reply.reasoning or "")) // 3
        )
        return (
            reply.finish == "length"
            and not reply.calls
            and written < min(32, max_tokens // 2)
            and self._view.count > 2 * self._view.envelope.tokens
        )

    def _may_be_overflow(self, error: ModelError) -> bool:
        """Whether this refusal is of the largest prompt yet, which is large enough to be why."""
        view = self._view
        least = max(view.meter.largest, 2 * view.envelope.tokens, _SMALLEST_GUESS // 2)
        worked = view.totals.steps > 0 and self._stages.automatic
        return error.fault == "bad_request" and worked and view.count > least

    async def _shrink(self, error: ModelError) -> bool:
        view, old = self._view, self.budget
        if error.fault == "too_large" and view.media:
            self._journal.append(Calibration(media=view.media // 2))
            if self._stages.commit(rewrites.offload(view, view.media_limit // 2)):
                return True
        size, output = view.size, old.output_for(view.count)
        if error.prompt_tokens and error.prompt_tokens > view.count:
            self._journal.append(Calibration(prompt=error.prompt_tokens))
        if error.window and error.window < old.window:
            self._learn(error.window, "said so")
            if view.count < self.budget.trigger and self.budget.max_output < output:
                return True  # only the output limit was too high
        elif view.meter.largest < view.count <= old.window - output:
            # The provider may have counted the output limit too, which can be the larger part.
            guess = max(view.count * 9 // 10, (view.count + output) // 2)
            least = max(_SMALLEST_GUESS, 4 * view.envelope.tokens)
            self._guess = max(guess, least if old.window > least else least // 2)
        goal = min(self.budget.limit, view.count * 9 // 10)
        keep = min(self.budget.retain, view.count // 4)
        await self._stages.by_force(Fold(keep, str(error), "overflow"), goal, self.budget)
        return (view.size, self.budget.output_for(view.count)) < (size, output)

    def _learn(self, window: int, how: str) -> None:
        """Keep within `window` for a time, which doubles whenever the route shows it again."""
        model, now = self._route.model, self._journal.clock()
        earlier = self._view.limits.get(model)
        holding = earlier.window if earlier and earlier.left(now) else self._route.window
        if window >= (holding or 0) or not self._has_room(window):
            return
        hold = max(_FIRST_HOLD, 2 * (earlier.until - earlier.time)) if earlier else _FIRST_HOLD
        self._journal.append(Limit(model, window, until=now + min(hold, _LONGEST_HOLD)))
        self._warn(
            f"{model} holds about {window:,} tokens: it {how}. This session keeps within that for "
            "now. Set contextWindow to make it last, or forget it with /context reset.",
            code="window-learnt",
            values={"model": model, "window": f"{window:,}"},
        )

    def _has_room(self, window: int) -> bool:
        envelope = self._view.envelope.tokens
        return window * 3 // 4 >= max(envelope, self._view.scaled(envelope)) + _LEAST_ROOM

    def _budget_within(self, learnt: int | None) -> Budget:
        if learnt not in self._budgets:
            window, output = self._route.window or 0, self._route.max_output or 0
            self._budgets[learnt] = budget_for(window, output, self._settings, learnt)
        return self._budgets[learnt]

    def _warn(self, text: str, code: str, values: dict[str, str] | None = None) -> None:
        self._warned = True
        self._journal.emit(Notice(text, warning=True, code=code, values=values or {}))
