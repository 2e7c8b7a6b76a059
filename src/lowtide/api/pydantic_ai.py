"""The context engine as a capability of a Pydantic AI agent."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from lowtide.api.context import SummaryRequest
from lowtide.api.conversations import ContextOptions, Conversations
from lowtide.config.extras import missing_extra
from lowtide.core.events import Call, ToolSpec
from lowtide.core.prices import Usage
from lowtide.mirror.recalling import RECALL
from lowtide.mirror.styles import Piece, Shorter, Style

try:
    from pydantic_ai import FunctionToolset, RetryModelRequest, RunContext, Tool
    from pydantic_ai import messages as parts
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse
    from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
    from pydantic_ai.settings import merge_model_settings
except ImportError as error:
    raise ImportError(missing_extra("pydantic-ai", __name__)) from error


class ContextCapability(AbstractCapability[Any]):
    """Shapes each request and adds `recall`. The run's own messages stay whole."""

    def __init__(
        self, window: int, max_output: int | None = None, **options: Unpack[ContextOptions]
    ) -> None:
        super().__init__()
        self._conversations = Conversations(PydanticAI(), window, max_output, **options)

    def get_toolset(self) -> FunctionToolset[Any]:
        async def recall(ctx: RunContext[Any], /, **arguments: Any) -> str:
            return self._conversations[ctx.conversation_id].recall(arguments)

        tool = Tool.from_schema(
            recall,
            name=RECALL.name,
            description=RECALL.description,
            json_schema=RECALL.parameters,
            takes_ctx=True,
        )
        return FunctionToolset([tool])

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        request, parameters = request_context, request_context.model_request_parameters

        async def summarize(asked: SummaryRequest) -> tuple[str | None, Usage | None]:
            settings = merge_model_settings(
                request.model_settings, {"max_tokens": asked.max_tokens}
            )
            sent = parameters if asked.tools else ModelRequestParameters()
            response = await request.model.request(asked.messages, settings, sent)
            ctx.usage.incr(response.usage)
            whole = response.finish_reason != "length" and not response.tool_calls
            return response.text if whole else None, _usage(response)

        system = "\n\n".join(part.content for part in parameters.instruction_parts or ())
        tools = [
            ToolSpec(tool.name, tool.description or "", tool.parameters_json_schema)
            for tool in (*parameters.function_tools, *parameters.output_tools)
        ]
        context = self._conversations.for_step(ctx.conversation_id, system, tools, summarize)
        last = next((m for m in reversed(request.messages) if isinstance(m, ModelResponse)), None)
        fitted = await context.afit(request.messages, last and _usage(last))
        return replace(request, messages=fitted)

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if await self._conversations[ctx.conversation_id].arecover(error):
            raise RetryModelRequest
        raise error


class PydanticAI(Style):
    def read(self, message: ModelMessage) -> list[Piece]:
        if isinstance(message, ModelRequest):
            return [_piece(slot, part) for slot, part in enumerate(message.parts)]
        calls = [
            Call(c.tool_call_id, c.tool_name, c.args_as_json_str()) for c in message.tool_calls
        ]
        return [Piece("reply", message.text or "", reasoning=message.thinking or "", calls=calls)]

    def rebuilt(self, message: ModelRequest, kept: Mapping[int, Shorter | None]) -> ModelRequest:
        return replace(message, parts=[_part(message.parts[s], kept[s]) for s in sorted(kept)])

    def user(self, text: str) -> ModelRequest:
        return ModelRequest([parts.UserPromptPart(text)])

    def unsigned(self, message: ModelResponse) -> ModelResponse:
        kept = [
            part
            for part in message.parts
            if not (isinstance(part, parts.ThinkingPart) and part.provider_name == "anthropic")
        ]
        return message if len(kept) == len(message.parts) else replace(message, parts=kept)


def _piece(slot: int, part: parts.ModelRequestPart) -> Piece:
    if isinstance(part, parts.SystemPromptPart):
        return Piece("system", part.content, slot)
    if isinstance(part, parts.UserPromptPart):
        content = [part.content] if isinstance(part.content, str) else part.content
        text = "\n".join(filter(None, map(_words, content)))
        return Piece("user", text, slot, len(_attached(part)))
    if isinstance(part, parts.ToolReturnPart):
        text, failed = part.model_response_str(), part.outcome != "success"
        return Piece("result", text, slot, len(part.files), call=part.tool_call_id, error=failed)
    if isinstance(part, parts.RetryPromptPart) and part.tool_name:
        return Piece("result", part.model_response(), slot, call=part.tool_call_id, error=True)
    if isinstance(part, parts.RetryPromptPart | parts.RetryFeedbackPart):
        return Piece("note", str(part.content), slot)
    return Piece("fixed", slot=slot)  # the framework's own records, such as a change of tools


def _part(part: Any, shorter: Shorter | None) -> Any:
    # A subclass has typed content, which the framework reads back.
    if shorter is None or (isinstance(part, parts.ToolReturnPart) and part.tool_kind):
        return part
    media = [] if shorter.cut else _attached(part)
    return replace(part, content=[shorter.text, *media] if media else shorter.text)


def _words(item: object) -> str:
    if isinstance(item, parts.TextContent):
        return item.content
    return item if isinstance(item, str) else ""


def _attached(part: Any) -> list[Any]:
    if isinstance(part, parts.UserPromptPart) and not isinstance(part.content, str):
        return [item for item in part.content if not _words(item)]
    return list(getattr(part, "files", ()))


def _usage(response: ModelResponse) -> Usage | None:
    used = response.usage
    if not used.input_tokens:
        return None
    return Usage(
        used.input_tokens,
        used.output_tokens,
        cache_read=used.cache_read_tokens,
        cache_write=used.cache_write_tokens,
    )
