"""Answering a host's calls of the `recall` tool."""

from collections.abc import Mapping
from typing import Any

import msgspec

from lowtide.context import recall
from lowtide.context.journal import Journal
from lowtide.context.rewinding import taken_back
from lowtide.core.errors import ToolError
from lowtide.plugins import Tool

RECALL = Tool(recall.NAME, recall.DESCRIPTION, recall.Recall, NotImplemented, read_only=True).spec()

# A tool that runs outside cannot tell which conversation called it, so it returns this, and the
# mirror puts the answer in its place. The model reads it only if the history went whole.
UNANSWERED = (
    "[lowtide's gateway gives the model the answer in place of this line. If the model reads it, "
    "nothing has been left out of the conversation.]"
)


def answer(journal: Journal, arguments: str | Mapping[str, Any], limit: int) -> str:
    """The result of a call, given its arguments as JSON or as a dict."""
    try:
        given = msgspec.json.decode(arguments or "{}") if isinstance(arguments, str) else arguments
        stated = {k: v for k, v in msgspec.convert(given, dict).items() if v is not None}
        asked = msgspec.convert(stated, recall.Recall, strict=False)
        if asked.id is not None and taken_back(journal.view)(asked.id):
            raise ToolError(f"Message {asked.id} was edited or removed. Search with `query` alone.")
        return recall.recall(journal, asked, limit)
    except (msgspec.MsgspecError, ToolError, UnicodeError, RecursionError) as error:
        return f"Error: {error}"
