"""What a refusal, or a suspicious success, says about a route's real window."""

from lowtide.context.budget import Budget
from lowtide.context.view import View
from lowtide.core.errors import ModelError
from lowtide.core.events import Reply

_SMALLEST_GUESS = 8_192
_SMALLEST_WINDOW = 2_048


def may_be_overflow(error: ModelError, view: View) -> bool:
    """A refusal in unknown words, of the largest prompt yet, which is large enough to be why."""
    return (
        error.fault == "bad_request"
        and view.totals.steps > 0
        and view.count > max(view.meter.largest, 2 * view.envelope.tokens, _SMALLEST_GUESS // 2)
    )


def guess_window(view: View, budget: Budget) -> int | None:
    """A window under which the refused request would not have been sent."""
    refused = view.count
    if refused <= view.meter.largest:
        return None  # larger prompts have passed, so the window is not the cause
    # The provider may have counted the output limit too, and that can be far the larger part.
    guess = max(refused * 9 // 10, (refused + budget.output_for(refused)) // 2)
    return max(guess, _SMALLEST_GUESS, 4 * view.envelope.tokens)


def truncated_at(view: View, budget: Budget) -> int | None:
    """The window of a server that drops input silently, once its usage has shown it."""
    meter = view.meter
    if meter.truncating and (meter.rose or view.count > 2 * meter.largest):
        return meter.largest if _SMALLEST_WINDOW <= meter.largest < budget.window * 0.9 else None
    return None


def ran_out_of_window(reply: Reply, view: View, max_tokens: int) -> bool:
    """A length stop that came almost at once: the prompt had left no room for a reply."""
    written = reply.usage.output if reply.usage else len(reply.text + (reply.reasoning or "")) // 3
    return (
        reply.finish == "length"
        and not reply.calls
        and written < min(32, max_tokens // 2)
        and view.count > 2 * view.envelope.tokens
    )
