"""A scripted model server on loopback. It speaks all three wire formats, as strictly as the real.

    with Server(window=32768) as server:
        server.script(Say(calls=[call("bash", command="ls")]), "Two files.")
        run_with(models=[server.model()])
        assert server.steps[1].messages[-1].role == "tool"
        assert not server.violations

Answers
    `script(*steps)` queues answers to step requests, and `fallback` answers once they run out.
    `summary` answers requests with the compaction header; of a list, the last step repeats.
    `renewal` answers those with the keep-warm header.
    A step is a str, a `Say`, a fault (`Fail`, `Disconnect`, `StreamError`, `Stall`), a wrapper
    (`Drip`, `Hold`), `Raw` bytes, or a function from the `Seen` request to any of these.
    If such a function raises, so does the end of the `with` block.

Records
    `requests` has every model request as a `Seen`; `steps`, `summaries` and `renewals` divide them.
    `violations` says what was wrong with each invalid one. `overflows` has those refused for
    size, which are not violations. A refused request uses up no step.

Rules, each enforced with a real provider's 400
    Calls pair with results. Arguments are a JSON object. Reasoning comes back with the calls
    that it led to. On Anthropic: signatures match their prefix, no text is blank, ids use its
    alphabet, and there are at most four breakpoints. Prompt plus `max_tokens` fits the window.

Tokens and cache
    Four ASCII characters make a token, and any other character is one. The cache hits only on
    a stored prefix, and is keyed on model, effort and tools. A prefix is stored at the end of
    each prompt; on Anthropic, and for a model named Claude, only at breakpoints, which look back
    20 blocks. With `cache_ttl` an entry expires, and a request that reads it renews it.

`Server` lists its options. Each is also an attribute that may change while it runs.
"""

from scripted.rules import OVERFLOWS
from scripted.seen import Message, Seen, count
from scripted.server import SUMMARY, Server
from scripted.steps import (
    Disconnect,
    Drip,
    Fail,
    HangUp,
    Hold,
    Raw,
    Say,
    Stall,
    StreamError,
    ToolCall,
    call,
)

__all__ = [
    "OVERFLOWS",
    "SUMMARY",
    "Disconnect",
    "Drip",
    "Fail",
    "HangUp",
    "Hold",
    "Message",
    "Raw",
    "Say",
    "Seen",
    "Server",
    "Stall",
    "StreamError",
    "ToolCall",
    "call",
    "count",
]
