"""Our bodies and the scripted server, judged by the vendors' own code."""

import json
from collections.abc import Iterator

import anthropic
import deepseek_recipe as recipe
import openai
import pydantic
import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from models.talk import NO_TOOLS, Talk, body, checkpoint, encoder, result, user
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from scripted import Fail, Raw, Say, StreamError, call
from scripted.formats import sse

from lowtide.core.events import Call, Image, Note, Reply

CHAT, MESSAGES, RESPONSES = "openai-compatible", "anthropic", "openai-responses"
RECIPES = {
    CHAT: recipe.ChatCompletionRequest,
    MESSAGES: recipe.MessagesRequest,
    RESPONSES: recipe.ResponsesRequest,
}
SDK_TYPES = {
    CHAT: CompletionCreateParamsStreaming,
    MESSAGES: MessageCreateParamsStreaming,
    RESPONSES: ResponseCreateParamsStreaming,
}
STRICT = (
    recipe.ConversionOptions()
    .with_model_versions_by_name({"deepseek-flash": recipe.ModelVersion.DeepseekV41Flash})
    .with_reasoning_content_behavior(recipe.ReasoningContentBehavior.Reject)
)
SAY = Say("Let me look at that.", [call("bash", command="ls 文件")], reasoning="Think it through")
HELLO = [{"role": "user", "content": "Hello"}]
OUTPUT = (
    "想一想</think>Let me look.\n\n<｜DSML｜ calls>\n"
    '<｜DSML｜ invoke name="bash">\n'
    '<｜DSML｜ parameter name="command" string="true">ls "文件"</｜DSML｜ parameter>\n'
    "</｜DSML｜ invoke>\n</｜DSML｜ calls>"
)


@pytest.fixture
def history(tmp_path):
    """One of each awkward item, ending in the middle of another model's tool loop."""
    (tmp_path / "a.png").write_bytes(b"\x89PNG")
    image = Image(str(tmp_path / "a.png"), "image/png", 4, 1)
    calls = [Call("functions.bash:0", "bash", "{broken"), Call("b", "bash", "{}")]
    return [
        checkpoint("Never push.", "不要删除文件"),
        Reply(finish="interrupted"),
        user(""),
        Note("A note.", 0),
        Reply("Looking.", calls=calls, model="other"),
        result(calls[0].id, "", error=True),
        result("b", images=[image]),
    ]


def rendered(dialect, sent):
    conversation = RECIPES[dialect](sent).convert(STRICT).conversation
    return recipe.DeepseekV41Encoding().render_conversation(conversation).prompt


def deepseek_says(seen):
    """DeepSeek's own chunks for `OUTPUT`, if its own validator passes the request."""
    kind = RECIPES[seen.provider]
    converted = kind(seen.body).convert(STRICT)
    generator = kind.chunk_generator(converted, "id", seen.model)
    processor = recipe.StreamProcessor(generator, converted.parsing_options)
    usage = recipe.PromptUsage(prompt_tokens=500, prompt_cache_hit_tokens=384)
    updates = [
        recipe.InferenceChunk.ready(prompt_usage=usage),
        *(recipe.InferenceChunk.text(character, 1) for character in OUTPUT),
        recipe.InferenceChunk.finish(recipe.InferenceFinishReason.Stop),
    ]
    chunks = [chunk for update in updates for chunk in processor.push(update)] + processor.finish()
    return Raw(b"".join(sse(chunk.to_json()) for chunk in chunks))


def test_deepseek_takes_our_requests_and_we_read_its_streams(server, dialect, history):
    server.script(deepseek_says)
    with Talk(server.model(dialect, "deepseek-flash", images=True), history[:1]) as talk:
        reply = talk.step("Go")
    assert (reply.reasoning, reply.text.strip()) == ("想一想", "Let me look.")
    assert [json.loads(made.arguments) for made in reply.calls] == [{"command": 'ls "文件"'}]
    usage = reply.usage
    assert (usage.input, usage.cache_read, usage.output) == (500, 384, len(OUTPUT))

    encoding = talk.provider.dialect
    before = rendered(dialect, body(encoding, talk.items[:2]))
    assert rendered(dialect, body(encoding, talk.items)).startswith(before + OUTPUT)
    after = rendered(dialect, body(encoding, [*talk.items, *history[1:]], rewritten=99))
    assert after.startswith(before + OUTPUT)
    assert "Earlier:\n\nNever push.\n\n不要删除文件\n\nThe record." in before


def test_summary_request_extends_deepseeks_rendered_prompt(dialect, history):
    encoding = encoder(dialect, "deepseek-flash", reasoningEffort="max")
    live = rendered(dialect, body(encoding, history)).removesuffix("<｜Assistant｜><think>")
    asking = [*history, Note("Summarise.", 0)]
    assert rendered(dialect, body(encoding, asking, purpose="compaction")).startswith(live)
    assert rendered(dialect, body(encoding, asking, NO_TOOLS, terse=True)).endswith("</think>")


def plain(value):
    """Pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list | Iterator) else value


def test_bodies_match_the_sdk_types(server, dialect, history):
    name = "claude-sonnet-5-6" if dialect == MESSAGES else "gpt-6.2-sol"
    server.script(SAY)
    with Talk(server.model(dialect, name), history) as talk:
        talk.step()
    url = "http://127.0.0.1" if dialect == MESSAGES else "https://api.openai.com/v1"
    encoding = encoder(dialect, name, url, images=True, reasoningEffort="high")
    sent = body(encoding, talk.items, session="s")
    if dialect == CHAT:
        del sent["messages"][-2]["reasoning_content"]  # the server's own field, sent back to it
    adapter = pydantic.TypeAdapter(SDK_TYPES[dialect])
    assert plain(adapter.validate_python(sent)) == sent  # an unknown field would be dropped


def test_openai_sdk_reads_the_scripted_server(server):
    server.fallback = SAY
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="k", max_retries=0) as client:
        options = {"model": "m", "messages": HELLO}
        with client.chat.completions.stream(**options, stream_options={"include_usage": True}) as s:
            for event in s:
                if event.type == "chunk":
                    ChatCompletionChunk.model_validate(event.chunk.to_dict())
            streamed = s.get_final_completion()
        for completion in (streamed, client.chat.completions.create(**options)):
            message = completion.choices[0].message
            assert (message.content, message.reasoning_content) == (SAY.text, SAY.reasoning)
            assert message.tool_calls[0].function.arguments == SAY.calls[0].arguments
            assert completion.usage.prompt_tokens == server.steps[0].tokens

        with client.responses.stream(model="m", input="Hello") as stream:
            streamed = stream.get_final_response()
        whole = Response.model_validate(client.responses.create(model="m", input="Hi").to_dict())
        for response in (streamed, whole):
            assert response.output_text == SAY.text
            assert response.output[-1].arguments == SAY.calls[0].arguments

        server.script(Fail(429, "Slow down"))
        with pytest.raises(openai.RateLimitError, match="Slow down"):
            client.chat.completions.create(**options)
        orphan = {"role": "tool", "tool_call_id": "a", "content": ""}
        with pytest.raises(openai.BadRequestError, match="must be a response"):
            client.chat.completions.create(model="m", messages=[*HELLO, orphan])


def test_anthropic_sdk_reads_the_scripted_server(server):
    server.script(SAY, SAY, StreamError())
    with anthropic.Anthropic(base_url=server.url, api_key="k", max_retries=0) as client:
        options = {"model": "m", "max_tokens": 99, "messages": HELLO}
        with client.messages.stream(**options) as stream:
            streamed = stream.get_final_message()
        whole = anthropic.types.Message.model_validate(client.messages.create(**options).to_dict())
        for message in (streamed, whole):
            thinking, text, use = message.content
            assert (thinking.thinking, text.text) == (SAY.reasoning, SAY.text)
            assert (use.input, message.stop_reason) == (SAY.calls[0].args, "tool_use")
            assert message.usage.input_tokens == server.steps[0].tokens
        with pytest.raises(anthropic.APIStatusError, match="Overloaded"):
            list(client.messages.create(**options, stream=True))
        unanswered = [*HELLO, {"role": "assistant", "content": [use.to_dict()]}, *HELLO]
        with pytest.raises(anthropic.BadRequestError, match="without `tool_result`"):
            client.messages.create(**options | {"messages": unanswered})
