"""The context engine as middleware of a LangChain agent."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any, Unpack

from lowtide.api.context import RECALL, Context, SummaryRequest
from lowtide.api.conversations import ContextOptions, Conversations
from lowtide.api.styles import (
    REST,
    Piece,
    Shorter,
    Style,
    shortened,
    text_and_media,
    without_signed,
)
from lowtide.config.extras import missing_extra
from lowtide.core.prices import Usage
from lowtide.core.vendor import call_of

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.tools import ToolRuntime
    from langchain_core.messages import (
        AIMessage,
        BaseMessage,
        HumanMessage,
        SystemMessage,
        ToolMessage,
    )
    from langchain_core.tools import BaseTool, StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.config import get_config
except ImportError as error:
    raise ImportError(missing_extra("langchain", __name__)) from error

Request = ModelRequest[Any]
Response = ModelResponse[Any]


class ContextMiddleware(AgentMiddleware[Any, Any]):
    """Shapes each request and adds `recall`. The agent's state keeps every message whole."""

    def __init__(
        self, window: int, max_output: int | None = None, **options: Unpack[ContextOptions]
    ) -> None:
        self._conversations = Conversations(LangChain(), window, max_output, **options)

        def recall(
            runtime: ToolRuntime[Any], query: str = "", id: int | None = None, offset: int = 0
        ) -> str:
            context = self._conversations[_key(runtime.state)]
            return context.recall({"query": query, "id": id, "offset": offset})

        self.tools = [StructuredTool.from_function(recall, description=RECALL.description)]

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        context = self._context(request)
        while True:
            fitted = context.fit(request.messages, _last_usage(request))
            try:
                return handler(request.override(messages=fitted))
            except Exception as error:
                if not context.recover(error):
                    raise

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        context = self._context(request)
        while True:
            fitted = await context.afit(request.messages, _last_usage(request))
            try:
                return await handler(request.override(messages=fitted))
            except Exception as error:
                if not await context.arecover(error):
                    raise

    def _context(self, request: Request) -> Context:
        def summarize(asked: SummaryRequest) -> tuple[str | None, Usage | None]:
            model: Any = request.model.bind(**request.model_settings)
            messages = asked.messages
            if asked.tools:
                model = request.model.bind_tools(request.tools, **request.model_settings)
                messages = [*filter(None, [request.system_message]), *messages]
            reply = model.invoke(messages, {"tags": ["nostream"]})  # not shown as the agent's words
            ending = reply.response_metadata
            cut = ending.get("finish_reason", ending.get("stop_reason")) in ("length", "max_tokens")
            return None if cut or reply.tool_calls else reply.text, _usage(reply)

        tools = [convert_to_openai_tool(t) if isinstance(t, BaseTool) else t for t in request.tools]
        system = request.system_prompt or ""
        return self._conversations.for_step(_key(request.state), system, tools, summarize)


class LangChain(Style):
    def read(self, message: BaseMessage) -> list[Piece]:
        text, media = text_and_media(message.content)
        if isinstance(message, AIMessage):
            asked: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
            calls = [call_of(call["id"], call["name"], call["args"]) for call in asked]
            thoughts = (b.get("reasoning") for b in message.content_blocks)
            reasoning = "\n".join(str(thought) for thought in thoughts if thought)
            return [Piece("reply", text, reasoning=reasoning, calls=calls)]
        if isinstance(message, ToolMessage):
            failed = message.status == "error"
            return [Piece("result", text, media=media, call=message.tool_call_id, error=failed)]
        return [
            Piece("system" if isinstance(message, SystemMessage) else "user", text, media=media)
        ]

    def rebuilt(self, message: BaseMessage, kept: Mapping[int, Shorter | None]) -> BaseMessage:
        shorter = kept[REST]
        content = shortened(message.content, shorter) if shorter else message.content
        return message.model_copy(update={"content": content})

    def user(self, text: str) -> HumanMessage:
        return HumanMessage(text)

    def unsigned(self, message: BaseMessage) -> BaseMessage:
        content = without_signed(message.content)
        return message if content is None else message.model_copy(update={"content": content})


def _key(state: Any) -> Hashable:
    """With no thread, the id that LangGraph gave the first message tells conversations apart."""
    thread = get_config().get("configurable", {}).get("thread_id")
    return str(thread), state["messages"][0].id if state["messages"] else None


def _last_usage(request: Request) -> Usage | None:
    return next((_usage(m) for m in reversed(request.messages) if isinstance(m, AIMessage)), None)


def _usage(reply: AIMessage) -> Usage | None:
    if not (used := reply.usage_metadata):
        return None
    details = used.get("input_token_details", {})
    cached = (details.get("cache_read"), details.get("cache_creation"))
    return Usage(used["input_tokens"], used["output_tokens"], *cached)
