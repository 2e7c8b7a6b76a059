"""The context engine alone, for a host that has its own loop and keeps its own history."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal

import msgspec

from lowtide.api.bridge import called, wait
from lowtide.config.model import default_output
from lowtide.context import recall
from lowtide.context.compaction.summary import SummaryModel
from lowtide.context.engine import Engine
from lowtide.context.settings import ContextSettings
from lowtide.core.errors import ModelError, UsageError
from lowtide.core.events import Reply, Route
from lowtide.core.live import Emit
from lowtide.core.prices import Prices, Usage
from lowtide.core.request import Request
from lowtide.core.text import clean
from lowtide.core.tokens import estimate
from lowtide.core.vendor import text_of, usage_of
from lowtide.mirror import recalling
from lowtide.mirror.journal import HostJournal
from lowtide.mirror.mirror import Frame, History, Mirror
from lowtide.mirror.rendering import render
from lowtide.mirror.styles import Style, plain, spec_of
from lowtide.mirror.vendors import Anthropic, OpenAI, Responses
from lowtide.models.faults import reported

_STYLES = {"openai": OpenAI, "anthropic": Anthropic, "responses": Responses}


class SummaryRequest(msgspec.Struct, frozen=True):
    """Send these as any other request, and return the reply's text.

    The first try repeats the live prefix, so that it hits the cache. Later ones have no tools.
    """

    messages: list[Any]
    tools: list[Any]
    system: Any  # the context's own, or None
    max_tokens: int


Summary = str | tuple[str | None, Any] | None  # the text, or the text and its usage
Summarize = Callable[[SummaryRequest], Summary | Awaitable[Summary]]


class Context:
    """Keeps one conversation within its budget. Use it from one thread or task at a time.

    `system` is for a prompt that is sent apart from the messages. It and `tools` are only counted,
    and may be assigned again. Without `summarize`, a checkpoint holds the ledger alone.
    """

    def __init__(
        self,
        window: int,
        max_output: int | None = None,
        *,
        style: Literal["openai", "anthropic", "responses"] | Style = "openai",
        system: Any = None,
        tools: Sequence[Any] = (),
        summarize: Summarize | None = None,
        prices: Prices | None = None,
        cache_ttl: float | None = None,
        settings: ContextSettings | None = None,
        on_event: Emit | None = None,
    ) -> None:
        if not isinstance(style, Style) and style not in _STYLES:
            raise UsageError(f"There is no style {style!r}. Use one of: {', '.join(_STYLES)}.")
        self._style = style if isinstance(style, Style) else _STYLES[style]()
        self.system, self.tools, self.summarize = system, list(tools), summarize
        if recall.NAME not in (spec_of(tool).name for tool in self.tools):
            self.tools.append(self._style.tool(recalling.RECALL))
        # What to ask for with the messages that `fit` last returned.
        self.max_tokens = max_output or default_output(window)
        route = Route("host", window, self.max_tokens, prices=prices, cache_ttl=cache_ttl)
        journal = HostJournal(time.time)
        journal.listeners += [on_event] if on_event else []
        author = SummaryModel("host", self._summary, prices) if summarize else None
        self._engine = Engine(journal, settings or ContextSettings(), route, author)
        self._mirror, self._history = Mirror(journal), History([], [], self._style)
        self._sent = 0

    @property
    def tokens(self) -> int:
        """The size of the messages that `fit` last returned, with the system prompt and tools."""
        return self._engine.view.count

    def fit(self, history: Sequence[Any], usage: Any = None) -> list[Any]:
        """The messages to send for this history, which is not changed.

        `usage` is that of the history's last reply, in any vendor's form.
        """
        return wait(self.afit(history, usage))

    async def afit(self, history: Sequence[Any], usage: Any = None) -> list[Any]:
        messages, engine = list(history), self._engine
        self._history = History(messages, prints=messages, style=self._style)
        frame = Frame(text_of(self.system), [*map(spec_of, self.tools)], recall.NAME)
        self._mirror.take(self._history, frame, engine, usage=_usage(usage), sent=self._sent)
        request = await engine.prepare()
        self._sent, self.max_tokens = engine.view.size, request.max_tokens
        return render(self._history, self._mirror.reflections, request.items, request.rewritten)

    def recover(self, error: BaseException | str) -> bool:
        """Report a request's failure. True means that room was made: `fit` and try again."""
        return wait(self.arecover(error))

    async def arecover(self, error: BaseException | str) -> bool:
        refusal = _refusal(error)
        if refusal.fault == "bad_request" and refusal.status is None:
            return False  # it never reached a server
        try:
            await self._engine.recover(refusal)
        except ModelError:
            return False
        return True

    def clear_session(self) -> int:
        """Run micro-compaction now, and return the tokens that the next `fit` is spared."""
        return self._engine.clear_session()

    def recall(self, arguments: str | Mapping[str, Any]) -> str:
        """The result of a call of the `recall` tool, given its arguments as JSON or as a dict."""
        return recalling.answer(self._engine.journal, arguments, self._engine.intake().limit)

    async def _summary(self, request: Request, emit: Emit) -> Reply:
        *items, instruction = request.items
        text = recall.text_of(instruction) or ""
        if items:
            messages = render(self._history, self._mirror.reflections, items, request.rewritten)
            messages.append(self._style.user(text))
            asked = SummaryRequest(messages, self.tools, self.system, request.max_tokens)
        else:
            messages = [self._style.user(f"{request.envelope.system}\n\n{text}")]
            asked = SummaryRequest(messages, [], None, request.max_tokens)
        try:
            assert self.summarize
            answer = await called(self.summarize, asked)
            written, usage = answer if isinstance(answer, tuple) else (answer, None)
            written = clean(written or "")
            return Reply(written, usage=_usage(usage) or Usage(0, estimate(written)))
        except Exception as error:  # the host's code may raise anything
            raise _refusal(error) from error


def _usage(given: Any) -> Usage | None:
    if given is None or isinstance(given, Usage):
        return given
    try:
        return usage_of(plain(given))
    except (TypeError, ValueError) as error:
        raise UsageError(f"`usage` holds no token counts ({error}). Pass the reply's.") from None


def _refusal(error: BaseException | str) -> ModelError:
    """The vendors' SDKs keep `body` and `status_code` on an error; HTTP clients, a `response`."""
    if isinstance(error, ModelError):
        return error
    response = getattr(error, "response", None)
    said = getattr(error, "body", None) or getattr(response, "text", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    return reported(said or str(error) or repr(error), status)
