"""The context engine as middleware of a LangChain agent."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any, Unpack

from lowtide.api.context import Context, Summarize, SummaryRequest
from lowtide.api.conversations import ContextOptions, Conversations
from lowtide.config.extras import missing_extra
from lowtide.core.prices import Usage
from lowtide.core.vendor import call_of
from lowtide.mirror.recalling import RECALL
from lowtide.mirror.styles import (
    REST,
    Piece,
    Shorter,
    Style,
    shortened,
    text_and_media,
    without_signed,
)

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
    from langchain_core.runnables import RunnableConfig, RunnableLambda
    from langchain_core.tools import BaseTool, StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.config import get_config
except ImportError as error:
    raise ImportError(missing_extra("langchain", __name__)) from error

Request = ModelRequest[Any]
Response = ModelResponse[Any]

_UNSTREAMED: RunnableConfig = {"tags": ["nostream"]}  # a summary is not the agent's words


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
        # Through the handler, so that inner middleware marks the cache as it does for a step.
        def summarize(asked: SummaryRequest) -> tuple[str | None, Usage | None]:
            call = RunnableLambda[Request, Response](lambda inner: handler(inner))
            return _summary(call.invoke(_asking(request, asked), _UNSTREAMED))

        context = self._context(request, summarize)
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
        async def inner_call(inner: Request) -> Response:
            return await handler(inner)

        async def summarize(asked: SummaryRequest) -> tuple[str | None, Usage | None]:
            call = RunnableLambda[Request, Response](inner_call)
            return _summary(await call.ainvoke(_asking(request, asked), _UNSTREAMED))

        context = self._context(request, summarize)
        while True:
            fitted = await context.afit(request.messages, _last_usage(request))
            try:
                return await handler(request.override(messages=fitted))
            except Exception as error:
                if not await context.arecover(error):
                    raise

    def _context(self, request: Request, summarize: Summarize) -> Context:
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


def _asking(request: Request, asked: SummaryRequest) -> Request:
    if asked.tools:
        return request.override(messages=asked.messages)
    return request.override(
        messages=asked.messages,
        system_message=None,
        tools=[],
        tool_choice=None,
        response_format=None,
    )


def _summary(response: Response) -> tuple[str | None, Usage | None]:
    reply = next(message for message in response.result if isinstance(message, AIMessage))
    ending = reply.response_metadata
    cut = ending.get("finish_reason", ending.get("stop_reason")) in ("length", "max_tokens")
    return None if cut or reply.tool_calls else reply.text, _usage(reply)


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
    return Usage(
        used["input_tokens"],
        used["output_tokens"],
        cache_read=details.get("cache_read"),
        cache_write=details.get("cache_creation"),
    )
