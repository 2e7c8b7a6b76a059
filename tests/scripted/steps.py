"""What the server can be told to do with a request."""

import json
from dataclasses import dataclass, field
from threading import Event


@dataclass
class ToolCall:
    """`arguments` is sent as written, valid or not. With no `id`, the server makes one."""

    name: str
    arguments: str = "{}"
    id: str | None = None
    extra: dict = field(default_factory=dict)  # more fields, in Chat Completions

    @property
    def args(self):
        return json.loads(self.arguments)


def call(name, /, **arguments):
    return ToolCall(name, json.dumps(arguments, ensure_ascii=False))


@dataclass
class Say:
    """A reply. `finish` is "length", "filtered" or a dialect's own word.

    `usage` is "real", "zero", "missing" (or None), or a dict that overrides any of `input`,
    `output`, `cached` and `written`. By default it follows the server's option.
    """

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: str | None = None
    finish: str | None = None
    usage: object = ...


@dataclass
class Fail:
    """An HTTP error. A str `body` is put in the dialect's error object; bytes go as they are."""

    status: int
    body: str | bytes | dict | list = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Disconnect:
    """Streams `text` and drops the connection, or ends the body `cleanly` with no finish."""

    text: str = "The start of"
    cleanly: bool = False


@dataclass
class HangUp:
    """Closes the connection with no answer, as a server does that had just given it up as idle."""


@dataclass
class StreamError:
    """Streams `text`, then an error inside the 200."""

    message: str = "Overloaded"
    type: str = "overloaded_error"
    text: str = "The start of"


@dataclass
class Stall:
    """Streams `text`, if any, and goes silent. `closed` is set when the client hangs up."""

    text: str = ""
    reached: Event = field(default_factory=Event)
    closed: Event = field(default_factory=Event)


@dataclass
class Drip:
    """Answers with `then`, waiting `seconds` before each event."""

    then: object
    seconds: float = 0.05


@dataclass
class Hold:
    """Sets `reached`, waits for `release()`, and answers with `then`."""

    then: object = "Done."
    reached: Event = field(default_factory=Event)
    released: Event = field(default_factory=Event)

    def release(self):
        self.released.set()


@dataclass
class Raw:
    """A 200 with exactly this body."""

    body: bytes
    content_type: str = "text/event-stream"
