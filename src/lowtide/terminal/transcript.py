"""The agent's events as rows: those that are final, and those that still change."""

import time
from collections.abc import Callable, Sequence

from lowtide.agent.narration import narrate
from lowtide.core.events import Attempt, Call, Checkpoint, Item, Reply, Result, TurnEnd, User
from lowtide.core.figures import seconds
from lowtide.core.live import Compacting, Delta, Live, Notice, Retrying, ToolStarted
from lowtide.terminal.calls import call_row, result_rows
from lowtide.terminal.markdown import Markdown
from lowtide.terminal.rows import ACCENT, BAD, BOLD, DIM, WARN, ScreenRow, block, clipped

_PROMPT_LINES, _PROMPT_CHARS = 12, 2_000
_RECAP_ITEMS, _RECAP_CHARS = 24, 4_000
_CALLS_SHOWN = 4
_THOUGHT = f"{DIM} italic"


class Transcript:
    """A listener for an agent. Final rows go to `write`; `live` has the rest."""

    def __init__(self, write: Callable[[list[ScreenRow]], None], width: Callable[[], int]) -> None:
        self._write, self._width = write, width
        self.unfolded = False  # whether reasoning is shown in full
        self.hint = ""  # how to unfold it
        self.last_result: Result | None = None
        self._kind = ""  # of the rows last written; a blank row parts one kind from the next
        self._stream: Markdown | None = None
        self._stream_kind = ""
        self._streamed = False
        self._thought: list[str] = []
        self._thinking_since: float | None = None
        self._calls: dict[str, Call] = {}
        self._running: dict[str, Call] = {}
        self._summary: int | None = None  # characters so far, while one is being written

    def __call__(self, event: Live) -> None:
        match event:
            case Delta():
                self._delta(event)
            case Reply():
                self._reply(event)
            case User():
                self.prompt(event.text)
            case ToolStarted():
                self._running[event.call.id] = event.call
            case Result():
                self._running.pop(event.call, None)
                call = self._calls.pop(event.call, None) or Call(event.call, event.tool, "")
                self.last_result = event
                self.add("work", result_rows(call, event, self._width()))
            case Compacting():
                self._summary = None if event.done else event.chars
            case Attempt(purpose="step") | Retrying():
                self._end_reply()
            case TurnEnd():
                self._end_turn(event)
            case Checkpoint(reason="manual" | "edited" | "handoff"):
                return  # the command that asked for it says so
        if line := narrate(event):
            loud = isinstance(event, Retrying) or (isinstance(event, Notice) and event.warning)
            self.remark(line, *((WARN, "!") if loud else (DIM, "≈")))

    def add(self, kind: str, rows: list[ScreenRow]) -> None:
        if rows:
            self._write([[], *rows] if self._parts(kind) else rows)
            self._kind = kind

    def prompt(self, text: str) -> None:
        shown = "\n".join(text[:_PROMPT_CHARS].split("\n")[:_PROMPT_LINES])
        rows = block(shown.rstrip(), BOLD, self._width(), [(f"{BOLD} {ACCENT}", "› ")])
        if more := len(text.rstrip()) - len(shown.rstrip()):
            rows.append(clipped([(DIM, f"  … and {more:,} more characters")], self._width()))
        self._kind = self._kind and "other"
        self.add("prompt", rows)

    def remark(self, text: str, style: str, mark: str) -> None:
        self.add("work", block(text, style, self._width(), [(style, f"{mark} ")]))

    def error(self, text: str) -> None:
        self.remark(text, BAD, "✗")

    def say(self, text: str, style: str = "") -> None:
        """Plain text, such as a command's output."""
        if text.strip():
            self.add("said", block(text.rstrip(), style, self._width()))

    def recap(self, items: Sequence[Item]) -> None:
        """Show the end of a conversation that is being resumed."""
        earlier, recent = items[:-_RECAP_ITEMS], items[-_RECAP_ITEMS:]
        if earlier or (recent and isinstance(recent[0], Checkpoint)):
            self.remark("Earlier history is not shown. /export saves all of it.", DIM, "⋮")
        self._calls = {c.id: c for item in items if isinstance(item, Reply) for c in item.calls}
        for item in recent:
            if isinstance(item, Reply) and len(item.text) > _RECAP_CHARS:
                self(Reply(f"{item.text[:_RECAP_CHARS]} …", item.reasoning, item.calls))
            elif not isinstance(item, Checkpoint):
                self(item)

    def toggle_reasoning(self) -> None:
        self.unfolded = not self.unfolded
        if self._stream_kind == "thought":
            self._end_stream()
        if self.unfolded and self._thinking_since is not None:
            self._feed("thought", "".join(self._thought))
        elif self.unfolded and self._thought:
            thought = Markdown(self._width(), _THOUGHT)
            self.add("thought", thought.feed("".join(self._thought)) + thought.close())

    @property
    def activity(self) -> str:
        if self._summary is not None:
            return f"Compacting: {self._summary:,} characters" if self._summary else "Compacting"
        if self._thinking_since is not None:
            return "Thinking"
        return "Running" if self._running else "Writing" if self._stream else "Working"

    def live(self) -> list[ScreenRow]:
        width = self._width()
        if self._stream:
            self._stream.width = width
            kind, rows = self._stream_kind, self._stream.preview()
        elif self._thinking_since is not None:
            latest = " ".join("".join(self._thought[-80:])[-width:].split())
            kind, rows = "work", [clipped([(_THOUGHT, f"∴ {latest[3 - width :]}")], width)]
        else:
            running = list(self._running.values())[:_CALLS_SHOWN]
            kind, rows = "work", [call_row(call, (DIM, "○"), "", width) for call in running]
        return [[], *rows] if rows and self._parts(kind) else rows

    def _parts(self, kind: str) -> bool:
        return self._kind not in ("", kind)

    def _delta(self, delta: Delta) -> None:
        self._streamed = True
        if delta.kind == "text":
            self._end_thought()
            self._feed("reply", delta.text)
            return
        if self._thinking_since is None:
            self._thinking_since, self._thought = time.monotonic(), []
        self._thought.append(delta.text)
        if self.unfolded:
            self._feed("thought", delta.text)

    def _reply(self, reply: Reply) -> None:
        self._calls.update((call.id, call) for call in reply.calls)
        if not self._streamed:
            self._thought = [reply.reasoning] if reply.reasoning else self._thought
            self._feed("reply", reply.text)
        self._end_reply()

    def _end_turn(self, end: TurnEnd) -> None:
        self._end_reply()
        self._running.clear()
        if end.outcome == "interrupted":
            self.remark("Interrupted.", WARN, "■")
        elif end.error:
            self.error(end.error)

    def _feed(self, kind: str, text: str) -> None:
        if self._stream is None or kind != self._stream_kind:
            self._end_stream()
            self._stream = Markdown(self._width(), _THOUGHT if kind == "thought" else "")
            self._stream_kind = kind
        self._stream.width = self._width()
        self.add(kind, self._stream.feed(text))

    def _end_stream(self) -> None:
        if self._stream:
            self.add(self._stream_kind, self._stream.close())
        self._stream, self._stream_kind = None, ""

    def _end_thought(self) -> None:
        if self._thinking_since is not None and not self.unfolded:
            took = time.monotonic() - self._thinking_since
            said = f"Thought for {seconds(took)}" if took >= 1 else "Thought briefly"
            self.remark(said + self.hint, DIM, "∴")
            self.hint = ""
        self._thinking_since = None

    def _end_reply(self) -> None:
        self._end_stream()
        self._end_thought()
        self._streamed = False
