"""An approval in words: what is asked, and the answers that it takes."""

from typing import Literal

from lowtide.core.text import spelled_out
from lowtide.plugins.permissions import Approval, Decision
from lowtide.terminal.calls import diff_rows
from lowtide.terminal.rows import BOLD, WARN, ScreenRow, block

Offer = Decision | Literal["explain"]
ALIASES = {"y": 0, "yes": 0, "n": 2, "no": 2}  # places among the offers
WHY = "Why not? The model gets this as your message."


def request_rows(approval: Approval, width: int) -> list[ScreenRow]:
    """Nothing is cut, and nothing is invisible."""
    asked = spelled_out(f"{approval.tool} needs your approval: {approval.reason}")
    rows = block(asked, f"{BOLD} {WARN}", width, [(f"{BOLD} {WARN}", "? ")])
    for line in spelled_out(approval.action).split("\n"):
        rows += block(line, "", width, [(WARN, "  │ ")])
    return rows + diff_rows(approval.hunks, width, most=None)


def offers(approval: Approval) -> dict[Offer, str]:
    """The one that is not always there comes last, so that each number keeps its meaning."""
    labels: dict[Offer, str] = {
        "once": "Yes, once",
        "session": f"Yes, for this session: {spelled_out(approval.scope)}",
        "deny": "No",
        "explain": "No, and say why",
    }
    if "always" in approval.choices:
        labels["always"] = f"Yes, always: {spelled_out(approval.always)}"
    return labels
