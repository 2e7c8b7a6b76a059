"""What differs between hosts and families of models, as of 2027-01-04. The dialects read it."""

import re
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct, structs


class Traits(Struct, frozen=True, kw_only=True):
    """How to write a request for one model on one host. The defaults suit a plain server."""

    # The cache
    cache_marks: bool = False  # nothing is cached unless `cache_control` asks
    # Its place on a Chat Completions result. LiteLLM would put a part's mark inside the result,
    # where Anthropic refuses it.
    result_mark: Literal["part", "message"] = "message"
    cache_options: bool = False  # OpenAI's breakpoints and `prewarm`
    session_field: str | None = None  # keeps a session on the machine that has its cache
    cache_ttl: float | None = None
    least_output: int = 1
    # Reasoning
    keep_reasoning: dict[str, Any] = {}  # else the template drops it at the next user message
    thinking_off: dict[str, Any] | None = None  # in place of the effort "none"
    always_thinks: bool = False  # it refuses that effort
    terse_effort: str | None = None  # if we know that it takes one
    wants_reasoning: bool = False  # on every reply, whichever model wrote it
    binds_thinking: bool = False  # a signature covers all that came before it
    encrypted_reasoning: bool = False  # it takes reasoning back in no other form
    # The rest
    images: bool | None = None
    output_field: str = "max_tokens"
    longest_call_id: int | None = None  # None: as it is; Kimi needs its own "functions.NAME:N"
    foreign_call: dict[str, Any] = {}  # further fields for a call that another model made
    throttles_as_quota: bool = False  # its limit per minute has the code `insufficient_quota`


class Quirk(Struct, frozen=True, kw_only=True):
    """`sets` holds where every stated condition does."""

    model: str = ""  # within the model's name
    since: tuple[int, ...] = ()  # the least version, which is the first number in the name
    hosts: tuple[str, ...] = ()  # how the host's name ends
    provider: str | None = None
    sets: dict[str, Any]


_OPENAI = ("api.openai.com",)
_AZURE = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_ALIBABA = (".aliyuncs.com",)
_OPENROUTER = ("openrouter.ai",)
_DISABLED = {"thinking": {"type": "disabled"}}
_CLAUDE = {"cache_marks": True, "binds_thinking": True}
_NOT_CLAUDE = {"binds_thinking": False}  # though in Anthropic's format
_DEEPSEEK = _NOT_CLAUDE | {
    "wants_reasoning": True,
    "thinking_off": _DISABLED,
    "terse_effort": "none",
    "always_thinks": False,
    "session_field": None,
}
_FROM_ALIBABA = {"cache_marks": True, "result_mark": "part", "throttles_as_quota": True}
# Each vendor's own switches.
_QWEN = {"keep_reasoning": {"preserve_thinking": True}, "thinking_off": {"enable_thinking": False}}
_KIMI = {
    "keep_reasoning": {"thinking": {"type": "enabled", "keep": "all"}},
    "thinking_off": _DISABLED,
}
_GLM = {
    "keep_reasoning": {"thinking": {"type": "enabled", "clear_thinking": False}},
    "thinking_off": _DISABLED,
}


def _anywhere(vendor: dict[str, Any], *, keep: dict[str, bool], off: str) -> dict[str, Any]:
    """A gateway passes on the vendor's switch, vLLM and llama.cpp read the template's, and
    Ollama only the effort."""
    return _NOT_CLAUDE | {
        "keep_reasoning": vendor["keep_reasoning"] | {"chat_template_kwargs": keep},
        "thinking_off": vendor["thinking_off"]
        | {"chat_template_kwargs": {off: False}, "reasoning_effort": "none"},
    }


# A later quirk wins.
QUIRKS = (
    Quirk(provider="anthropic", sets=_CLAUDE),
    Quirk(provider="openai-responses", sets={"session_field": "prompt_cache_key"}),
    # Families
    Quirk(
        model="claude",
        sets=_CLAUDE | {"longest_call_id": 40, "cache_ttl": 300, "images": True},
    ),
    Quirk(model="claude", since=(5,), sets={"always_thinks": True, "terse_effort": "low"}),
    Quirk(model="gpt-4o", sets={"images": True}),
    Quirk(model="gpt-", since=(4, 1), sets={"images": True}),
    Quirk(model="gpt-", since=(5,), sets={"terse_effort": "low"}),
    Quirk(model="gpt-", since=(5, 6), sets={"cache_ttl": 1800}),
    Quirk(model="deepseek", sets=_DEEPSEEK),
    Quirk(
        model="gemini",
        sets={
            "images": True,
            "foreign_call": {
                "extra_content": {
                    "google": {"thought_signature": "skip_thought_signature_validator"}
                }
            },
        },
    ),
    Quirk(model="gemini", since=(3,), sets={"always_thinks": True}),
    Quirk(
        model="qwen",
        since=(3,),
        sets=_anywhere(_QWEN, keep={"preserve_thinking": True}, off="enable_thinking")
        | _FROM_ALIBABA,
    ),
    Quirk(model="qwen-", sets=_FROM_ALIBABA),  # qwen-plus and the like
    Quirk(model="kimi", sets=_anywhere(_KIMI, keep={"preserve_thinking": True}, off="thinking")),
    Quirk(model="kimi", since=(2, 5), sets={"images": True}),
    Quirk(model="kimi", since=(2, 7), sets={"always_thinks": True}),
    Quirk(model="glm", sets=_anywhere(_GLM, keep={"clear_thinking": False}, off="enable_thinking")),
    Quirk(model="glm", since=(5, 3), sets={"always_thinks": True}),
    Quirk(model="minimax", sets=_NOT_CLAUDE),
    # Hosts
    Quirk(hosts=("api.anthropic.com",), provider="anthropic", sets={"least_output": 0}),
    Quirk(hosts=("api.deepseek.com",), sets=_DEEPSEEK | {"cache_ttl": 7200}),
    Quirk(
        hosts=_OPENAI + _AZURE,
        sets={"output_field": "max_completion_tokens", "longest_call_id": 40, "least_output": 16},
    ),
    Quirk(
        hosts=_OPENAI + _AZURE,
        provider="openai-compatible",
        sets={"session_field": "prompt_cache_key"},
    ),
    Quirk(hosts=_OPENAI + _AZURE, provider="openai-responses", sets={"encrypted_reasoning": True}),
    Quirk(hosts=_OPENAI + _AZURE, model="gpt-", since=(5, 6), sets={"cache_options": True}),
    Quirk(
        hosts=_OPENROUTER,
        provider="openai-compatible",
        sets={"session_field": "session_id", "result_mark": "part"},
    ),
    Quirk(
        hosts=_ALIBABA + _OPENROUTER,
        model="qwen",
        sets={"cache_marks": True, "result_mark": "part", "cache_ttl": 300},
    ),
    Quirk(hosts=_ALIBABA, sets={"throttles_as_quota": True}),
    Quirk(hosts=_ALIBABA, model="qwen", sets=_QWEN),
    Quirk(hosts=("api.moonshot.ai", "api.moonshot.cn"), sets=_KIMI),
    Quirk(hosts=("api.z.ai", "open.bigmodel.cn"), sets=_GLM),
    # Else its reasoning comes inside the text.
    Quirk(
        hosts=("api.minimax.io", "api.minimaxi.com"),
        sets={"keep_reasoning": {"reasoning_split": True}},
    ),
)


def traits_of(name: str, base_url: str, provider: str) -> Traits:
    traits, name, host = Traits(), name.lower(), _host(base_url)
    for quirk in QUIRKS:
        if (
            quirk.model in name
            and (not quirk.hosts or host.endswith(quirk.hosts))
            and quirk.provider in (None, provider)
            and (not quirk.since or _version(name.rpartition(quirk.model)[2]) >= quirk.since)
        ):
            traits = structs.replace(traits, **quirk.sets)
    return traits


def _version(text: str) -> tuple[int, ...]:
    """(5, 6) of `-sonnet-5-6`, (3,) of `3-32b`, and nothing of `oss-120b` or `35-turbo`."""
    found = re.search(r"(?<!\d)(\d)(?:[.-](\d)(?![\da-z]))?(?![\db])", text)
    return tuple(int(number) for number in found.groups() if number) if found else ()


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""  # the transport says what is wrong
