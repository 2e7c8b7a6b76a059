"""What enters the context: prompts and tool results, spilled if they are too large."""

from codecs import BOM_UTF8
from collections.abc import Sequence

from msgspec import Struct

from lowtide.context import markers, spill
from lowtide.context.budget import Budget
from lowtide.context.fairness import level
from lowtide.context.journal import Content, Journal
from lowtide.context.repeats import without_repeats
from lowtide.context.settings import Planner
from lowtide.context.tidy import tidy
from lowtide.core.events import Call, Ended, Image, Result, Spill, User
from lowtide.core.hunks import Hunk, unified
from lowtide.core.live import Notice
from lowtide.core.text import clean
from lowtide.core.tokens import estimate, message_tokens

_SMALLEST_PREVIEW = 200


class Output(Struct):
    """What a tool returns, before it is fitted to the context."""

    content: str | Content
    status: str = ""  # a last line that survives every cut, such as the exit status
    error: bool = False
    terminal: bool = False  # written for a terminal, so its noise may be taken out
    images: list[Image] = []
    seen: dict[str, str] = {}
    hunks: list[Hunk] = []
    seconds: float | None = None
    ended: Ended | None = None

    @property
    def diff(self) -> str:
        """The hunks as the text of a unified diff."""
        return unified(self.hunks)

    def tokens(self) -> int:
        content = self.content
        body = estimate(content) if isinstance(content, str) else spill.size_in_tokens(content)
        return body + estimate(self.status)


class Intake:
    """Admits the results of one step, which share one budget, or a prompt.

    Limits here are in estimated tokens.
    """

    def __init__(
        self, journal: Journal, budget: Budget, *, calls: int, planner: Planner | None
    ) -> None:
        self._journal, self._planner, self._waiting = journal, planner, calls
        self._view, self._trigger = journal.view, budget.trigger
        scale = journal.view.meter.wary_scale
        self.limit = int(budget.inline / scale)
        self._left = int(budget.batch / scale)
        self._set_aside = self._left // (2 * max(1, calls))  # for each call that has yet to run
        self._half_room = int((budget.trigger / scale - journal.view.envelope.tokens) / 2)
        self.prompt_limit = max(self._half_room, _SMALLEST_PREVIEW * 5)

    def share(self, sizes: Sequence[int]) -> int:
        """The limit for each of the results that are ready, given their sizes."""
        available = self._left - self._set_aside * (self._waiting - len(sizes))
        return min(self.limit, max(_SMALLEST_PREVIEW, level(sizes, available)))

    def results(self, ready: Sequence[tuple[Call, Output]]) -> list[Result]:
        """Log results that are ready together, each within its share of the step's budget."""
        sizes = [output.tokens() for _, output in ready]
        limit = self.share(sizes) if ready else 0
        return [
            self.result(call, output, limit, size)
            for (call, output), size in zip(ready, sizes, strict=True)
        ]

    def result(self, call: Call, output: Output, limit: int, size: int | None = None) -> Result:
        """Log the result of `call`. `size` is `output.tokens()`, if that is known already."""
        size = output.tokens() if size is None else size
        content, stored, original, leans = output.content, None, None, list[int]()
        lines = 0
        if size > limit or (not isinstance(content, str) and spill.is_binary(content)):
            text, stored = self._spill(content, size, limit, output.status)
        else:
            whole = _whole(content)
            lines = whole.rstrip("\n").count("\n") + 1 if whole else 0
            text, leans = self._leaner(whole, call, output.terminal)
            original = None if text is whole else _with_line(whole, output.status)
            text = _with_line(text, output.status) or "(no output)"
            if not isinstance(content, str) and (stored := _unless_exact(content, whole, size)):
                original = _with_line(whole, output.status)
                text = _with_line(text, markers.STORED_AT + stored.path)
        tokens = message_tokens(text) + sum(image.tokens for image in output.images)
        self._left -= tokens
        self._waiting -= 1
        return self._journal.append(
            Result(
                call=call.id,
                tool=call.name,
                text=text,
                tokens=tokens,
                error=output.error,
                spill=stored,
                original=original,
                images=output.images,
                seen=output.seen,
                hunks=output.hunks,
                seconds=output.seconds,
                ended=output.ended,
                leans=leans,
                lines=lines,
            )
        )

    def prompt(
        self,
        text: str,
        queued: int | None = None,
        images: Sequence[Image] = (),
        *,
        steers: bool = False,
    ) -> User:
        text, stored = clean(text), None
        if (size := estimate(text)) > self.prompt_limit:
            limit = max(_SMALLEST_PREVIEW, min(self.limit, self._half_room))
            text, stored = self._spill(text, size, limit, "")
        tokens = message_tokens(text) + sum(image.tokens for image in images)
        user = User(text, tokens, spill=stored, queued=queued, steers=steers, images=list(images))
        return self._journal.append(user)

    @property
    def _next(self) -> int:
        return self._view.seq + 1

    def _leaner(self, text: str, call: Call, terminal: bool) -> tuple[str, list[int]]:
        """What the planner saves on entry, where it costs no cache."""
        if self._planner and terminal and (tidied := tidy(text)):
            return f"{tidied}\n{self._view.pointer('noise removed', self._next)}", []
        # In a small window the earlier copy is soon folded, and the pointer would save nothing.
        roomy = self._planner and self._trigger > 2 * self._planner.min_context_tokens
        if roomy and call.name != self._view.envelope.recall:
            return without_repeats(text, call, self._view) or (text, [])
        return text, []

    def _spill(
        self, content: str | Content, size: int, limit: int, status: str
    ) -> tuple[str, Spill | None]:
        held = self._journal.hold(content) if isinstance(content, str) else content
        try:
            path = held.keep()
        except OSError as error:
            cause = error.strerror or str(error)
            self._journal.emit(
                Notice(
                    f"A large result was not stored: {cause}.",
                    warning=True,
                    code="not-stored",
                    values={"cause": str(cause)},
                )
            )
            if size <= self._half_room and not spill.is_binary(held):
                return _with_line(_whole(content), status), None
            return spill.preview(held, limit, f"the rest was not saved: {cause}", status), None
        if held.partial:
            status = _with_line(status, f"[only the first {held.size:,} bytes were saved]")
        ways = ["read or grep the file below"] if self._journal.has_files else []
        if recall := self._view.envelope.recall:
            ways.append(f"{recall}(id={self._next})")
        ending = _with_line(status, markers.STORED_AT + path) if ways else status
        text = spill.preview(held, limit, ", or ".join(ways) or "ask for a smaller part", ending)
        return text, Spill(path, held.size, size, held.partial)


def _whole(content: str | Content) -> str:
    return clean(content) if isinstance(content, str) else spill.text_of(content)


def _unless_exact(content: Content, text: str, size: int) -> Spill | None:
    """Keep the bytes, unless `text` is the same as they are. They may be GBK, or hold a NUL."""
    if content.read(0, content.size).removeprefix(BOM_UTF8) == text.encode():
        return None
    try:
        return Spill(content.keep(), content.size, size)
    except OSError:
        return None


def _with_line(text: str, line: str) -> str:
    if not text or not line:
        return text or line
    return text + line if text.endswith("\n") else f"{text}\n{line}"
