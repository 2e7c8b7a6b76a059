"""The agent's events as rows: those that are final, and those that still change."""

import time
from collections.abc import Callable, Sequence

from lowtide.agent.activity import Activity, OpenCall
from lowtide.agent.narration import narrate
from lowtide.core.events import Attempt, Checkpoint, Reply, Result, TurnEnd, User
from lowtide.core.figures import seconds
from lowtide.core.hunks import Hunk
from lowtide.core.live import Delta, Live, Notice, Retrying, SubagentEvent
from lowtide.core.text import one_line
from lowtide.terminal.calls import call_row, diff_rows, output_rows, result_rows
from lowtide.terminal.markdown import Markdown
from lowtide.terminal.rows import ACCENT, BAD, BOLD, DIM, WARN, ScreenRow, block, clipped

_PROMPT_LINES, _PROMPT_CHARS = 12, 2_000
_CALLS_SHOWN = 4
_THOUGHT = f"{DIM} italic"
_RUNNING = (DIM, "○")


class Transcript:
    """A listener for an agent. Final rows go to `write`; `live` has the rest."""

    def __init__(self, write: Callable[[list[ScreenRow]], None], width: Callable[[], int]) -> None:
        self._write, self._width = write, width
        self.activity = Activity()
        self.shows_reasoning = False
        self.hint = ""  # how to show it
        self.previewed: Sequence[Hunk] = ()  # shown for an approval, and so not with the result
        self._last_result: Result | None = None
        self._last_thought: list[str] = []
        self._kind = ""  # of the rows last written; a blank row parts one kind from the next
        self._command = ""  # those rows, if they are a command that has yet to answer
        self._stream: Markdown | None = None
        self._stream_kind = ""
        self._subagents: dict[int, int] = {}  # a call's number -> its place among this turn's

    def __call__(self, event: Live) -> None:
        activity = self.activity
        thinking_started, streamed = activity.thinking_started, bool(activity.text)
        self._last_thought = activity.reasoning or self._last_thought
        activity.apply(event)
        if thinking_started is not None and activity.thinking_started is None:
            self._end_thought(time.monotonic() - thinking_started)
        match event:
            case Delta(kind="text"):
                self._feed("reply", event.text)
            case Delta() if self.shows_reasoning:
                self._feed("thought", event.text)
            case Reply():
                self._last_thought = [event.reasoning] if event.reasoning else self._last_thought
                self._feed("reply", "" if streamed else event.text)
                self._end_stream()
            case User() if self._command:
                self._expansion(event.text)
            case User():
                self.prompt(event.text, images=len(event.images))
            case Result():
                self.add("work", self._result(activity, event, self._width()))
            case SubagentEvent() if delegating := activity.calls.get(event.call):
                self._subagent(delegating, event.event)
            case Attempt(purpose="step") | Retrying():
                self._end_stream()
            case TurnEnd():
                self._end_turn(event)
            case Checkpoint(reason="manual" | "edited" | "handoff") if not activity.turn_started:
                return  # the command that asked for it says so
        if line := narrate(event):
            if isinstance(event, Retrying) or (isinstance(event, Notice) and event.warning):
                self.remark(line, WARN, "!")
            else:
                self.remark(line, DIM, "≈")

    def add(self, kind: str, rows: list[ScreenRow]) -> None:
        if rows:
            self._write([[], *rows] if self._parts(kind) else rows)
            self._kind, self._command = kind, ""

    def prompt(self, text: str, images: int = 0) -> None:
        shown = "\n".join(text[:_PROMPT_CHARS].split("\n")[:_PROMPT_LINES])
        rows = block(shown.rstrip(), BOLD, self._width(), [(f"{BOLD} {ACCENT}", "› ")])
        if more := len(text.rstrip()) - len(shown.rstrip()):
            rows.append(clipped([(DIM, f"  … and {more:,} more characters")], self._width()))
        if images:
            rows.append([(DIM, "  with an image" if images == 1 else f"  with {images} images")])
        self._kind = self._kind and "other"
        self.add("prompt", rows)

    def command(self, text: str) -> None:
        self.prompt(text)
        self._command = text

    def diff(self, changes: Sequence[Hunk]) -> None:
        self.add("diff", diff_rows(changes, self._width(), most=None, named=True))

    def remark(self, text: str, style: str, mark: str) -> None:
        self.add("work", block(text, style, self._width(), [(style, f"{mark} ")]))

    def error(self, text: str) -> None:
        self.remark(text, BAD, "✗")

    def say(self, text: str, style: str = "") -> None:
        """Plain text, such as a command's output."""
        self._command = ""
        if text.strip():
            self.add("said", block(text.rstrip(), style, self._width()))

    def markdown(self, text: str, style: str = "") -> None:
        whole = Markdown(self._width(), style)
        self.add("said", whole.feed(text) + whole.close())

    def show_last_result(self) -> None:
        if (result := self._last_result) and result.hunks:
            self.diff(result.hunks)
        elif result:
            self.say(result.text, DIM)

    def toggle_reasoning(self) -> None:
        self.shows_reasoning = not self.shows_reasoning
        if self._stream_kind == "thought":
            self._end_stream()
        if self.shows_reasoning and self.activity.thinking_started is not None:
            self._feed("thought", "".join(self.activity.reasoning))
        elif self.shows_reasoning:
            self.markdown("".join(self._last_thought), _THOUGHT)

    def live(self) -> list[ScreenRow]:
        width, activity = self._width(), self.activity
        if self._stream:
            self._stream.width = width
            kind, rows = self._stream_kind, self._stream.preview()
        elif activity.phase == "thinking":
            latest = " ".join("".join(activity.reasoning[-80:])[-width:].split())
            kind, rows = "work", [clipped([(_THOUGHT, f"∴ {latest[3 - width :]}")], width)]
        else:
            kind, rows = "work", self._running(activity, width)
        rows += output_rows(activity.shell_output, width)
        return [[], *rows] if rows and self._parts(kind) else rows

    def _expansion(self, text: str) -> None:
        """The prompt that a command sends. It is news only if the user has not just typed it."""
        if text not in self._command:
            self.add("prompt", [clipped([(DIM, f"  {one_line(text, 400)}")], self._width())])
        self._command = ""

    def _running(self, activity: Activity, width: int) -> list[ScreenRow]:
        rows = list[ScreenRow]()
        for each in activity.running[:_CALLS_SHOWN]:
            if each.subagent is None:
                rows += [call_row(each.call, _RUNNING, "", width), *output_rows(each.output, width)]
                continue
            margin, step = self._margin(each), f"step {each.subagent.steps + 1}"
            inner = self._running(each.subagent, width - len(margin))
            inner = inner or [[(DIM, f"○ {each.subagent.phase}, {step}")]]
            rows += [[(DIM, margin), *row] for row in inner]
        return rows

    def _result(self, activity: Activity, result: Result, width: int) -> list[ScreenRow]:
        assert activity.finished
        self._last_result = result
        seen = activity.finished.subagent is not None or result.hunks == list(self.previewed)
        self.previewed = ()
        return result_rows(activity.finished.call, result, width, with_diff=not seen)

    def _subagent(self, delegating: OpenCall, event: Live) -> None:
        """Its calls are printed as they end. Several may work at once, so each has a number."""
        assert delegating.subagent
        if delegating.number not in self._subagents:
            place = self._subagents[delegating.number] = len(self._subagents) + 1
            self.add("work", [call_row(delegating.call, (DIM, f"{place}↳"), "", self._width())])
        if isinstance(event, Result):
            margin = self._margin(delegating)
            rows = self._result(delegating.subagent, event, self._width() - len(margin))
            self.add("work", [[(DIM, margin), *row] for row in rows])

    def _margin(self, delegating: OpenCall) -> str:
        return f"{self._subagents.get(delegating.number, '')}│ "

    def _parts(self, kind: str) -> bool:
        return self._kind not in ("", kind)

    def _end_turn(self, end: TurnEnd) -> None:
        self._end_stream()
        self._subagents = {}
        if end.cause == "crashed":
            self.remark("lowtide ended in the middle of this turn. /retry goes on.", WARN, "■")
        elif end.outcome == "interrupted":
            self.remark("Interrupted.", WARN, "■")
        elif end.error:
            self.error(end.error)

    def _feed(self, kind: str, text: str) -> None:
        if not text:
            return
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

    def _end_thought(self, took: float) -> None:
        if not self.shows_reasoning:
            said = f"Thought for {seconds(took)}" if took >= 1 else "Thought briefly"
            self.remark(said + self.hint, DIM, "∴")
            self.hint = ""
