"""Data that the user brings: it reaches the model as a note, without the user's authority."""

from lowtide.context import spill
from lowtide.context.journal import Content
from lowtide.context.tidy import tidy
from lowtide.core.prompts import prompt
from lowtide.plugins import Host


def attach(host: Host, data: str) -> None:
    """Add `data` to the prompt that has just been logged."""
    text = excerpt(host.session.hold(data), host.engine.intake().prompt_limit)
    host.session.note(prompt("user-data", data=text))


def excerpt(content: Content, limit: int, status: str = "", *, terminal: bool = False) -> str:
    """`content` within `limit` tokens. If that cuts it, the whole is stored and named."""
    if spill.size_in_tokens(content) > limit or spill.is_binary(content):
        try:
            advice = f"all of it is in {content.keep()}"
        except OSError as error:
            advice = f"it was not saved: {error.strerror}"
        return spill.preview(content, limit, advice, status).strip("\n")
    whole = spill.text_of(content)
    if terminal:
        whole = tidy(whole) or whole
    return f"{whole.rstrip()}\n{status}".strip("\n")
