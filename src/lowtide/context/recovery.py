"""Getting past a refusal, and learning from it what a route really holds."""

from lowtide.context import rewrites
from lowtide.context.budget import budget_for
from lowtide.context.extension import Fold
from lowtide.context.journal import Journal
from lowtide.context.relief import Relief
from lowtide.context.settings import ContextSettings
from lowtide.core.errors import ModelError
from lowtide.core.events import Item, Limit, Reply, Route, Undo
from lowtide.core.live import Notice

_MEDIA_BYTES = 15_000_000  # 20 MB as base64
_RETRIES = 4
_SMALLEST_GUESS, _SMALLEST_WINDOW = 8_192, 2_048


class Recovery:
    """Owns `budget` and `media_limit`, which shrink as the route shows its limits.

    A refusal in unknown words may be an overflow or anything else. It is treated as one on
    trial: if a smaller request is refused too, history is put back as it was.
    """

    def __init__(
        self, journal: Journal, settings: ContextSettings, route: Route, relief: Relief
    ) -> None:
        self._journal, self._view = journal, journal.view
        self._settings, self._route, self._relief = settings, route, relief
        self.media_limit = _MEDIA_BYTES
        self._warned = False
        self._refusals = 0
        self._guess: int | None = None  # a window that counts as learnt once a request passes
        self._before_trial: list[Item] | None = None
        self._rebudget()

    async def recover(self, error: ModelError) -> None:
        """Return if the next request has a chance. Otherwise raise `error`."""
        view, relief = self._view, self._relief
        doubtful = self._may_be_overflow(error)
        if doubtful and self._before_trial is None:
            self._before_trial = list(view.items)
            if self._route.model not in view.limits:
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
        if error.fault == "overflow" and not relief.automatic:
            remedy = "run /compact" if self._settings.compaction else "enable compaction-basic"
            raise ModelError(f"{error} Automatic compaction is off: {remedy}.", "overflow")
        raise error

    def passed(self) -> None:
        """A request was answered, and its reply is in the view."""
        view, meter = self._view, self._view.meter
        # If the newest message had to go as well, its content may have been the cause.
        if self._guess and (self._before_trial is None or self._before_trial[-1] in view.items):
            self._learn(self._guess, "refused a larger request")
        elif meter.truncating:
            real = meter.rose or view.count > 2 * meter.largest  # not a made-up constant
            if real and _SMALLEST_WINDOW <= meter.largest < self.budget.window * 0.9:
                self._learn(meter.largest, "drops input without saying so")
            elif not self._warned:
                self._warn(
                    "The server's token counts do not follow the context. It may drop input."
                )
        self.reset()

    def reset(self) -> None:
        """Forget the refusals of the request that is now over."""
        guessed, self._guess, self._refusals, self._before_trial = self._guess, None, 0, None
        if guessed:
            self._rebudget()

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
        worked = view.totals.steps > 0 and self._relief.automatic
        return error.fault == "bad_request" and worked and view.count > least

    async def _shrink(self, error: ModelError) -> bool:
        view, old = self._view, self.budget
        if error.fault == "too_large" and view.media:
            self.media_limit = view.media // 2
            return self._relief.commit(rewrites.offload(view, self.media_limit // 2))
        size, output = view.size, old.output_for(view.count)
        if error.prompt_tokens and error.prompt_tokens > view.count:
            view.meter.correct(error.prompt_tokens, view.size)
        if error.window and error.window < old.window:
            self._learn(error.window, "said so")
            if view.count < self.budget.trigger and self.budget.max_output < output:
                return True  # only the output limit was too high
        elif view.meter.largest < view.count <= old.window - output:
            # The provider may have counted the output limit too, which can be the larger part.
            guess = max(view.count * 9 // 10, (view.count + output) // 2)
            least = max(_SMALLEST_GUESS, 4 * view.envelope.tokens)
            self._guess = max(guess, least if old.window > least else least // 2)
            self._rebudget()
        goal = min(self.budget.limit, view.count * 9 // 10)
        keep = min(self.budget.retain, view.count // 4)
        await self._relief.by_force(Fold(keep, str(error), "overflow"), goal, self.budget)
        return (view.size, self.budget.output_for(view.count)) < (size, output)

    def _learn(self, window: int, how: str) -> None:
        model = self._route.model
        if window < self._view.limits.get(model, self._route.window or 0):
            self._journal.append(Limit(model, window))
            self._rebudget()
            self._warn(
                f"{model} holds about {window:,} tokens: it {how}. This session keeps within "
                "that; set contextWindow to make it last."
            )

    def _rebudget(self) -> None:
        route = self._route
        learnt = min(filter(None, (self._guess, self._view.limits.get(route.model))), default=None)
        self.budget = budget_for(route.window or 0, route.max_output or 0, self._settings, learnt)

    def _warn(self, text: str) -> None:
        self._warned = True
        self._journal.emit(Notice(text, warning=True))
