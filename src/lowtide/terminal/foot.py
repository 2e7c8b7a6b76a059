"""The live rows of a chat: the work in hand above the editor, and the status below it."""

import time

from lowtide.agent.activity import Activity
from lowtide.core.figures import seconds
from lowtide.core.text import one_line
from lowtide.terminal.chat import Chat
from lowtide.terminal.menu import listing
from lowtide.terminal.rows import ACCENT, DIM, ScreenRow, clipped
from lowtide.terminal.status import status_rows

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_TICK = 0.1  # seconds
_SILENCE = 30  # seconds without a word from the model, after which that is said
_WAITING_SHOWN = 3
_DOING = {
    "waiting": "Working",
    "retrying": "Trying again",
    "thinking": "Thinking",
    "writing": "Writing",
    "running": "Running",
    "compacting": "Working",  # the status line tells of the summary
}


def compose(chat: Chat) -> tuple[list[ScreenRow], list[ScreenRow]]:
    """The rows above the editor, and those below it."""
    width, menu = chat.screen.width(), chat.dialogs.menu
    if menu:
        above = [[], *menu.rows(width)]
    else:
        above = chat.transcript.live()
        if chat.agent.busy or chat.shells:
            above += [[], _spinner(chat, width)]
    for queued in list(chat.agent.session.view.queue.values())[-_WAITING_SHOWN:]:
        when = "at the next step" if queued.steer else "after this turn"
        above.append(clipped([(DIM, f"  {when}: {one_line(queued.text, width)}")], width))
    if chat.tasks or chat.hint or menu:
        chat.screen.refresh(_TICK)
    return [*above, []], _below(chat, width)


def _spinner(chat: Chat, width: int) -> ScreenRow:
    now, activity = time.monotonic(), chat.transcript.activity
    doing = _doing(activity, now) if chat.agent.busy else "Running"
    remark = f" · {now - chat.began:.0f}s · esc to interrupt"
    frame = _SPINNER[int(now / _TICK) % len(_SPINNER)]
    return clipped([(ACCENT, f"{frame} {doing}"), (DIM, remark)], width)


def _doing(activity: Activity, now: float) -> str:
    silence = now - activity.last_heard
    if activity.retry and silence < activity.retry.seconds:
        return f"Trying again in {activity.retry.seconds - silence:.0f}s"
    if activity.phase in ("thinking", "writing") and silence >= _SILENCE:
        return f"Nothing has come for {seconds(silence)}"
    return _DOING[activity.phase]


def _below(chat: Chat, width: int) -> list[ScreenRow]:
    state, menu = chat.editor.buffer.complete_state, chat.dialogs.menu
    if state and state.completions and not menu:
        entries = [(each.display_text, each.display_meta_text) for each in state.completions]
        return listing(entries, state.complete_index, width)
    hint = menu.hint if menu else chat.hint
    if not hint and chat.agent.session.view.in_turn and chat.editor.holds_prompt:
        hint = "enter sends it at the next step · tab, after this turn"
    if hint:
        return [clipped([(DIM, f"  {hint}")], width)]
    return status_rows(chat.agent, chat.transcript.activity, width)
