"""Models behind HTTP: one transport, one retry loop, and a dialect for each wire format."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lowtide.config.model import Model
from lowtide.config.presets import APIS
from lowtide.core.request import Provider

if TYPE_CHECKING:
    from lowtide.models.provider import HttpProvider


def connect(model: Model) -> "HttpProvider":
    from lowtide.models.dialect import dialect_of
    from lowtide.models.provider import HttpProvider

    return HttpProvider(dialect_of(model.provider)(model))


PROVIDERS: dict[str, Callable[[Model], Provider]] = dict.fromkeys(APIS, connect)
