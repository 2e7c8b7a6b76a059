"""Errors that a person or a model can act on. Each message names a cause and a remedy."""

from typing import Literal

from lowtide.core.prices import Usage


class LowtideError(Exception):
    """A failure that is shown as its message, with no traceback.

    `code` names its cause and `values` hold its particulars, for an interface that words it in
    another language.
    """

    exit_code = 1

    def __init__(self, message: str = "", /, code: str = "", **values: object) -> None:
        super().__init__(message)
        self.code, self.values = code, values


class UsageError(LowtideError):
    """The command or the settings are wrong."""

    exit_code = 2


class Busy(LowtideError):
    """The action needs an idle agent, or a session that no other process holds."""


class StorageError(LowtideError):
    """The session cannot be read or written."""


class ContextFull(LowtideError):
    """Nothing more can be removed, and the request still does not fit."""


class ToolError(LowtideError):
    """A tool call failed. The message goes back to the model as its result."""


Fault = Literal[
    "overflow",  # too many tokens
    "too_large",  # too many bytes
    "rate_limit",
    "quota",
    "auth",
    "invalid",  # refused for a stated reason that a smaller request would not remove
    "bad_request",  # refused in words that we do not know, so perhaps for its size
    "server",
    "network",
    "stalled",
    "empty",
]


class ModelError(LowtideError):
    """A request to a model failed.

    `window` and `prompt_tokens` are the figures that a refusal states, if it states any. `usage`
    is what the request used, if it was billed all the same.
    """

    def __init__(
        self,
        message: str,
        fault: Fault,
        *,
        status: int | None = None,
        retry_after: float | None = None,
        window: int | None = None,
        prompt_tokens: int | None = None,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message, code=fault)
        self.fault: Fault = fault
        self.status = status
        self.retry_after = retry_after
        self.window = window
        self.prompt_tokens = prompt_tokens
        self.usage = usage
