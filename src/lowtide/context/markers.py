"""Every marker that stands for left-out text. Each says how to get the text back."""

import re

from lowtide.core.redactor import MASKS

PRUNED = "[... tool result middle pruned ...]"
STORED_AT = "Full formatted result stored at: "

_ANY = (
    rf"{re.escape(PRUNED)}|{MASKS}|{STORED_AT}\S*[/:]"
    r"|\[[^\[\]\n]{0,200}recall\(id=\d+\)[^\[\]\n]{0,100}\]"
)
_OWN_TAG = re.compile(r"(?i)<(?=\s*+/?\s*+(?:checkpoint|user-said|user-pinned|record|harness)\b)")


def escaped(text: str) -> str:
    """`text` unable to open or close a tag of ours, so that it cannot pose as the user."""
    return _OWN_TAG.sub("&lt;", text)


def pinned(pin: str) -> str:
    return f"<user-pinned>\n{pin}\n</user-pinned>"


def pointer(what: str, seq: int, recall: str) -> str:
    """`recall` is the model's name for that tool. Without one, there is no way back to offer."""
    return f"[{what}; {recall}(id={seq})]" if recall else f"[{what}]"


def introduced(before: str, after: str) -> str | None:
    """A marker that `after` has and `before` lacks: a model has copied it in place of the text."""
    if not any(sign in after for sign in ("recall(id=", PRUNED, STORED_AT, "[redacted ")):
        return None
    return next((found for found in re.findall(_ANY, after) if found not in before), None)
