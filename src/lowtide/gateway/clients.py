"""What a request's headers say: which client sent it, for which conversation, and as whom."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct

from lowtide.gateway import voices
from lowtide.mirror.styles import Voice
from lowtide.models.wire import decode

Headers = Mapping[str, str]  # names in lower case

CONVERSATION_HEADER = "x-lowtide-conversation"
PI_HEADER = "x-lowtide-pi-session"  # pi sends no id, so `wrap` makes it send this
# The names of headers and query parameters that hold a credential.
_CREDENTIAL = re.compile(
    r"(?i)(?:^key|authorization|(?:api|access|auth|subscription|virtual)[-_]?(?:key|token))$"
)


class Client(Struct, frozen=True):
    """`ids` are the headers that name a conversation: the first does, and any others narrow it."""

    name: str
    ids: tuple[str, ...]
    voice: Voice
    agent: str = ""  # how its User-Agent begins, if the first id is not its alone
    subagent: str = ""  # a header that only a subagent sends
    parent_ids: tuple[str, ...] = ()  # its parent's `ids`, where it may inherit a history
    known: bool = True  # its steps have tools, and its subagents have ids of their own


_CLIENTS = (
    Client(
        "claude-code",
        ids=("x-claude-code-session-id", "x-claude-code-agent-id"),
        voice=voices.ClaudeCode(),
        subagent="x-claude-code-agent-id",
        parent_ids=("x-claude-code-session-id", "x-claude-code-parent-agent-id"),
    ),
    Client(
        "codex",
        ids=("thread-id",),
        voice=voices.Codex(),
        subagent="x-openai-subagent",
        parent_ids=("x-codex-parent-thread-id",),
    ),
    Client(
        "opencode",
        ids=("x-session-id",),
        voice=voices.Common(),
        agent="opencode",
        subagent="x-parent-session-id",
    ),
    Client("pi", (PI_HEADER,), voices.Common()),
    Client("dsh", ("x-deepseek-harness-session-id",), voices.Dsh()),
    *(
        Client("other", (header,), voices.Common(), known=False)
        for header in (CONVERSATION_HEADER, "x-session-id", "session-id")
    ),
)
_NAMELESS = Client("other", (), voices.Common(), known=False)


def client_of(headers: Headers) -> Client:
    agent = headers.get("user-agent", "")
    fitting = (c for c in _CLIENTS if headers.get(c.ids[0]) and agent.startswith(c.agent))
    return next(fitting, _NAMELESS)


def credentials(headers: Headers, url: str) -> list[str]:
    """Each without its scheme, so that a key is the same caller wherever it is put."""
    named = (*headers.items(), *parse_qsl(urlsplit(url).query))
    given = {value.rpartition(" ")[2] for name, value in named if _CREDENTIAL.search(name)}
    return sorted(given - {""})


def is_subscription(headers: Headers, keys: Sequence[str]) -> bool:
    """Whether the caller has logged in to a plan, whose terms allow only the client's requests."""
    return (
        "chatgpt-account-id" in headers
        or "oauth" in headers.get("anthropic-beta", "")
        or any(key.startswith("sk-ant-oat") for key in keys)
    )


def is_declared_aside(headers: Headers) -> bool:
    """Whether the client says that this is no step: a title, a summary, a side question."""
    if "x-deepseek-harness-compact" in headers:
        return True
    if headers.get("x-request-purpose", "step") != "step":
        return True
    if headers.get("x-claude-code-request-class", "main") not in ("main", "subagent"):
        return True
    turn = decode(headers.get("x-codex-turn-metadata", "{}").encode())
    return bool(turn.get("request_kind", "turn") != "turn")
