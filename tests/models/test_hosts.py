"""What differs between hosts and families of models."""

import pytest
from models.talk import Talk, body, encoder, once, user
from scripted import Fail, Raw
from scripted.formats import sse

from lowtide.config.presets import PRESETS
from lowtide.core.errors import ModelError
from lowtide.core.live import Retrying
from lowtide.core.prices import Usage
from lowtide.models import provider

CHAT = "openai-compatible"
DONE = {"choices": [{"delta": {"content": "Yes"}, "finish_reason": "stop"}]}
EXCEEDED = "You exceeded your current quota, please check your plan and billing details."


def sent(name, url="http://127.0.0.1/v1", dialect=CHAT, **config):
    return body(encoder(dialect, name, url, **config), [user("Hi")])


@pytest.mark.parametrize("indexed", [True, False])
def test_litellms_thinking_fragments_go_back_as_whole_blocks(server, indexed):
    def piece(index, **fields):
        blocks = [{"type": "thinking", **fields} | ({"index": index} if indexed else {})]
        delta = {"thinking_blocks": blocks, "provider_specific_fields": {"thinking_blocks": blocks}}
        return {"choices": [{"delta": delta | {"reasoning_content": fields.get("thinking", "")}}]}

    events = [
        piece(0, thinking="Let me "),
        piece(0, thinking="think."),
        piece(0, thinking="", signature="s0"),
        piece(1, type="redacted_thinking", data="xyz"),
        piece(2, thinking="More."),
        piece(2, thinking="", signature="s2"),
        piece(3, thinking="Cut off"),
    ]
    server.script(Raw(b"".join(map(sse, [*events, DONE]))))
    with Talk(server.model(id="claude-x")) as talk:
        talk.step("Go")
        talk.step("On")
    message = server.steps[1].body["messages"][2]
    assert message["thinking_blocks"] == [
        {"type": "thinking", "thinking": "Let me think.", "signature": "s0"},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "thinking", "thinking": "More.", "signature": "s2"},
    ]
    assert "provider_specific_fields" not in message


@pytest.mark.parametrize(
    ("name", "hosted", "template"),
    [
        ("qwen3.8-max", {"preserve_thinking": True}, {"preserve_thinking": True}),
        (
            "kimi-k2.6",
            {"thinking": {"type": "enabled", "keep": "all"}},
            {"preserve_thinking": True},
        ),
        (
            "zai-org/GLM-5.2",
            {"thinking": {"type": "enabled", "clear_thinking": False}},
            {"clear_thinking": False},
        ),
    ],
)
def test_templates_are_told_to_keep_earlier_reasoning(name, hosted, template):
    assert sent(name).items() >= (hosted | {"chat_template_kwargs": template}).items()
    thoughtless = sent(name, reasoningEffort="none")
    assert thoughtless["reasoning_effort"] == "none"  # the only switch that Ollama reads
    assert not thoughtless.items() >= hosted.items()


@pytest.mark.parametrize(
    ("name", "host"), [("qwen3.8-max", "qwen"), ("kimi-k2.6", "kimi-cn"), ("glm-5.2", "glm")]
)
def test_vendor_gets_only_its_own_switches(name, host):
    url = PRESETS[host].base_url
    fields = sent(name, url).keys() | sent(name, url, reasoningEffort="none").keys()
    assert fields & {"thinking", "preserve_thinking"}
    assert not fields & {"chat_template_kwargs", "reasoning_effort"}


def test_only_claude_loses_its_thinking_after_a_rewrite():
    names = ("claude-opus-5-6", "alias", "kimi-k3", "MiniMax-M4")
    bound = [encoder("anthropic", name).traits.binds_thinking for name in names]
    assert bound == [True, True, False, False]


def test_only_the_switch_that_a_server_refuses_is_dropped(server):
    refusal = Fail(400, "property 'chat_template_kwargs' is unsupported")
    server.fallback = lambda seen: refusal if "chat_template_kwargs" in seen.body else "Fine."
    with Talk(server.model(id="kimi-k2.6")) as talk:
        talk.step("Go")
        talk.step("On")
    assert [seen.status for seen in server.steps] == [400, 200, 200]
    assert server.steps[2].body["thinking"]["keep"] == "all"


@pytest.mark.parametrize(
    ("name", "effort", "field", "said"),
    [
        ("qwen3.8-27b", "none", "chat_template_kwargs", "property '{}' is unsupported"),
        ("glm-5.2", "none", "thinking", "Unrecognized request argument supplied: {}"),
        ("deepseek-v4", "none", "thinking", "{}: Extra inputs are not permitted"),
        ("kimi-k2.6", None, "thinking", "unknown field `{}`, expected `model` or `max_tokens`"),
    ],
)
def test_any_switch_that_a_route_names_is_dropped(server, name, effort, field, said):
    server.fallback = lambda seen: Fail(400, said.format(field)) if field in seen.body else "Fine."
    assert once(server.model(id=name, reasoningEffort=effort)).text == "Fine."


def test_alibabas_models_with_no_number_get_marks_through_a_gateway():
    assert "cache_control" in str(sent("dashscope/qwen-plus"))


def gemini(quota):
    details = [{"violations": [{"quotaId": quota}]}]
    return [{"error": {"code": 429, "message": EXCEEDED, "details": details}}]


def quota(message):
    return {"error": {"message": message, "code": "insufficient_quota"}}


@pytest.mark.parametrize(
    ("name", "said", "passes"),
    [
        ("gemini-4", gemini("GenerateContentInputTokensPerModelPerMinute"), True),
        ("gemini-4", gemini("GenerateRequestsPerDayPerProjectPerModel"), False),
        ("gemini-4", "Resource has been exhausted (e.g. check quota).", True),
        ("qwen3.8-max", quota(EXCEEDED), True),
        ("alias", quota("Allocated quota exceeded, please increase your quota limit."), True),
        ("alias", quota(f"{EXCEEDED} See https://help.aliyun.com/error-code#token-limit"), True),
        ("qwen3.8-max", quota("Free allocated quota exceeded."), False),
        ("gpt-6.2-sol", quota(EXCEEDED), False),
    ],
)
def test_limit_per_minute_is_waited_out_and_an_empty_account_is_not(server, name, said, passes):
    server.script(Fail(429, said))
    if passes:
        assert once(server.model(id=name)).text == "Done."
    else:
        with pytest.raises(ModelError, match="Top up"):
            once(server.model(id=name))


def test_wait_that_a_message_states_is_obeyed(server):
    server.script(Fail(429, f"{EXCEEDED}\nPlease retry in 0.03s."))
    with Talk(server.model()) as talk:
        talk.step("Go")
    assert [signal.seconds for signal in talk.emitted(Retrying)] == [0.03]


def test_rate_limit_with_no_advice_is_outlasted_for_a_minute(server, monkeypatch):
    async def no_wait(_):
        pass

    monkeypatch.setattr(provider, "FIRST_BACKOFF", 0.5)
    monkeypatch.setattr(provider.asyncio, "sleep", no_wait)
    server.fallback = Fail(429)
    with Talk(server.model()) as talk, pytest.raises(ModelError):
        talk.step("Go")
    assert 60 < sum(signal.seconds for signal in talk.emitted(Retrying)) < 120


@pytest.mark.parametrize("domain", ["openai", "cognitiveservices", "services.ai"])
def test_azure_gets_the_output_limit_that_gpt_takes(domain):
    fields = sent("my-deployment", f"https://me.{domain}.azure.com/openai/v1")
    assert "max_completion_tokens" in fields and "max_tokens" not in fields


def test_claude_on_azure_gets_none_of_openais_fields():
    talk = encoder("anthropic", "claude-opus-5-6", "https://me.services.ai.azure.com/anthropic")
    assert "prompt_cache_key" not in body(talk, [user("Hi")], session="s")


def test_output_limit_is_renamed_when_a_route_asks(server):
    said = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    server.fallback = lambda seen: Fail(400, said) if "max_tokens" in seen.body else "Fine."
    assert once(server.model()).text == "Fine."


def test_no_effort_is_the_least_for_a_model_that_always_thinks():
    claude = sent("claude-opus-5-6", dialect="anthropic", reasoningEffort="none")
    assert (claude.get("thinking"), claude["output_config"]) == (None, {"effort": "low"})
    assert sent("anthropic/claude-sonnet-5.5", reasoningEffort="none")["reasoning_effort"] == "low"
    older = sent("claude-3-7-sonnet", dialect="anthropic", reasoningEffort="none")
    assert older["thinking"] == {"type": "disabled"}


@pytest.mark.parametrize(
    "said",
    [
        '"thinking.type.disabled" is not supported for this model',
        "Unsupported value: 'none' is not supported with the 'gpt-6-astra' model.",
    ],
)
def test_effort_is_raised_when_a_route_refuses_none(server, dialect, said):
    refusal = Fail(400, said)
    server.fallback = lambda seen: refusal if seen.effort == "none" else "Fine."
    assert once(server.model(dialect, reasoningEffort="none")).text == "Fine."


def test_moonshots_usage_inside_the_choice_is_read(server):
    usage = {"prompt_tokens": 90, "completion_tokens": 5, "cached_tokens": 64}
    server.script(Raw(sse({"choices": [DONE["choices"][0] | {"usage": usage}]})))
    assert once(server.model()).usage == Usage(90, 5, 64)


def test_servers_own_bill_counts_unless_prices_are_given(server):
    server.fallback = Raw(sse(DONE | {"usage": {"prompt_tokens": 90, "cost": 0.25}}))
    assert once(server.model(prices=None)).usage.billed == 0.25
    assert once(server.model()).usage.billed is None


@pytest.mark.anyio
async def test_servers_own_bill_is_the_cost_of_the_step(lowtide, server):
    server.fallback = Raw(sse(DONE | {"usage": {"prompt_tokens": 90, "cost": 0.25}}))
    lowtide.configure(prices=None)
    async with lowtide.agent() as agent:
        await agent.submit("Hi")
        assert agent.session.view.totals.cost == 0.25
