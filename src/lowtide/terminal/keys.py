"""What each key does. The usual Emacs editing keys come with the line editor."""

from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.key_binding import (
    ConditionalKeyBindings,
    KeyBindings,
    KeyBindingsBase,
    KeyPressEvent,
)
from prompt_toolkit.keys import Keys

from lowtide.terminal.menu import Question

if TYPE_CHECKING:
    from lowtide.terminal.chat import Chat

HELP = {
    "enter": "Send; while the agent works, queue",
    "alt+enter, ctrl+j": "New line",
    "esc, ctrl+c": "Interrupt",
    "up, ctrl+r": "Earlier prompts; up first takes back queued ones",
    "tab": "Complete a /command or an @path",
    "!COMMAND": "Run it in your own shell, and tell the model",
    "ctrl+o": "Unfold or fold reasoning",
    "ctrl+t": "Show the latest tool result",
    "ctrl+g": "Write the prompt in $EDITOR",
    "ctrl+d": "Quit",
}
_SHORTCUTS = {"1": 0, "y": 0, "2": 1, "3": 2, "n": 2}


def bindings(chat: "Chat") -> KeyBindingsBase:
    keys, draft = KeyBindings(), chat.draft
    empty = Condition(lambda: not draft.text)
    answerable = Condition(lambda: isinstance(chat.menu, Question) and chat.menu.ready)

    @keys.add("enter")
    def enter(_: KeyPressEvent) -> None:
        menu, state = chat.menu, draft.complete_state
        if menu and menu.chosen is not None:
            menu.decide(menu.offered[menu.chosen])
        elif menu and not isinstance(menu, Question):
            return
        elif draft.document.char_before_cursor == "\\" and draft.text:
            draft.delete_before_cursor()
            draft.insert_text("\n")
        elif state and state.current_completion and not draft.text.startswith("/"):
            draft.complete_state = None
            draft.insert_text("" if draft.document.char_before_cursor == "/" else " ")
        else:
            unfinished = draft.text.startswith("/") and " " not in draft.text
            if unfinished and state and state.completions and not state.current_completion:
                draft.apply_completion(state.completions[0])
            chat.send()

    @keys.add("escape", "enter")
    @keys.add("c-j")
    def new_line(_: KeyPressEvent) -> None:
        draft.insert_text("\n")

    @keys.add("tab")
    def complete(_: KeyPressEvent) -> None:
        if (state := draft.complete_state) and state.completions:
            choice = state.current_completion or state.completions[0]
            draft.apply_completion(choice)
            draft.insert_text("" if choice.text.endswith("/") else " ")
        else:
            draft.start_completion()

    @keys.add("up")
    def up(_: KeyPressEvent) -> None:
        if chat.menu:
            chat.menu.move(-1)
        elif draft.text or not chat.take_back():
            draft.auto_up()

    @keys.add("down")
    def down(_: KeyPressEvent) -> None:
        if chat.menu:
            chat.menu.move(1)
        else:
            draft.auto_down()

    def answer(event: KeyPressEvent) -> None:
        if chat.menu:
            chat.menu.decide(_SHORTCUTS[event.data])

    for shortcut in _SHORTCUTS:
        keys.add(shortcut, filter=answerable & empty)(answer)

    keys.add("escape", Keys.Any)(lambda _: None)  # Alt and a key that has no meaning is not Esc

    @keys.add("escape")
    @keys.add("escape", "escape")
    def escape(_: KeyPressEvent) -> None:
        if draft.complete_state:
            draft.cancel_completion()
        else:
            chat.interrupt()

    @keys.add("c-c")
    @keys.add(Keys.SIGINT)
    def cancel(_: KeyPressEvent) -> None:
        if not chat.interrupt():
            chat.clear_or_quit()

    @keys.add(Keys.BracketedPaste)
    def paste(event: KeyPressEvent) -> None:
        chat.paste(event.data.replace("\r\n", "\n").replace("\r", "\n"))

    keys.add("c-d", filter=empty)(lambda _: chat.quit())
    keys.add("c-o")(lambda _: chat.toggle_reasoning())
    keys.add("c-t")(lambda _: chat.show_result())
    keys.add("c-g")(lambda _: chat.edit_draft())
    keys.add("c-z")(lambda event: event.app.suspend_to_background())
    return ConditionalKeyBindings(keys, ~is_searching)
