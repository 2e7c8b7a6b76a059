"""Models behind HTTP: one transport, one retry loop, and a dialect for each wire format."""

from collections.abc import Callable
from importlib import import_module

from lowtide.config.model import Model
from lowtide.core.request import Provider


def _speaking(module: str, dialect: str) -> Callable[[Model], Provider]:
    def connect(model: Model) -> Provider:
        from lowtide.models.provider import HttpProvider

        return HttpProvider(getattr(import_module(f"{__name__}.{module}"), dialect)(model))

    return connect


PROVIDERS: dict[str, Callable[[Model], Provider]] = {
    "openai-compatible": _speaking("chat", "Chat"),
    "anthropic": _speaking("messages", "Messages"),
    "openai-responses": _speaking("responses", "Responses"),
}
