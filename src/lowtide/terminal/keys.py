"""What each key does in a chat. The usual Emacs editing keys come with the line editor."""

from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.key_binding import (
    ConditionalKeyBindings,
    KeyBindings,
    KeyBindingsBase,
    KeyPressEvent,
    merge_key_bindings,
)
from prompt_toolkit.keys import Keys

from lowtide.terminal.chat import Chat
from lowtide.terminal.completion import commands_starting
from lowtide.terminal.editor import pasted_text

HELP = {
    "enter": "Send; while the agent works, it gets this at its next step",
    "tab": "Complete a /command or an @path; else queue for after the turn",
    "shift+enter, ctrl+j": "New line",
    "esc, ctrl+c": "Interrupt",
    "up, ctrl+r": "Earlier prompts; up first takes back those that wait",
    "!COMMAND": "Run it in your own shell, and tell the model",
    "ctrl+v": "Attach the clipboard's image; dropping a file works too",
    "ctrl+o": "Show or hide reasoning",
    "ctrl+t": "Show the latest tool result",
    "ctrl+g": "Write the prompt in $EDITOR",
    "ctrl+d": "Quit",
}


def bindings(chat: Chat) -> KeyBindingsBase:
    keys, editor, dialogs = KeyBindings(), chat.editor, chat.dialogs
    buffer = editor.buffer

    @keys.add("enter")
    def enter(_: KeyPressEvent) -> None:
        state = buffer.complete_state
        if dialogs.enter():
            return
        if buffer.text and buffer.document.char_before_cursor == "\\":
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif state and state.current_completion and not buffer.text.startswith("/"):
            buffer.complete_state = None
            buffer.insert_text("" if buffer.document.char_before_cursor == "/" else " ")
        elif (begun := commands_starting(chat.agent, buffer.text)) and begun[0] != buffer.text:
            # Only a command that is written out runs: /undo must never run /undo-compact.
            buffer.insert_text(begun[0].removeprefix(buffer.text) if len(begun) == 1 else "")
        elif buffer.text.strip():
            chat.send(editor.take())

    @keys.add("tab")
    def complete_or_queue(_: KeyPressEvent) -> None:
        state = buffer.complete_state  # a quick Tab comes before there is one
        offered = (
            state.completions
            if state
            else buffer.completer.get_completions(buffer.document, CompleteEvent())
        )
        if choice := (state and state.current_completion) or next(iter(offered), None):
            buffer.apply_completion(choice)
            buffer.insert_text("" if choice.text.endswith("/") else " ")
        elif chat.agent.busy and editor.holds_prompt and not dialogs.menu:
            chat.send(editor.take(), queue=True)
        else:
            buffer.start_completion()

    @keys.add("up")
    def up(_: KeyPressEvent) -> None:
        if dialogs.menu:
            dialogs.menu.move(-1)
            buffer.cursor_up()
        elif buffer.text or not chat.take_back():
            buffer.auto_up()

    @keys.add("down")
    def down(_: KeyPressEvent) -> None:
        if dialogs.menu:
            dialogs.menu.move(1)
            buffer.cursor_down()
        else:
            buffer.auto_down()

    @keys.add("escape")
    @keys.add("escape", "escape")
    def escape(_: KeyPressEvent) -> None:
        if buffer.complete_state and not dialogs.menu:
            buffer.cancel_completion()
        else:
            chat.interrupt()

    @keys.add("c-c")
    @keys.add(Keys.SIGINT)
    def cancel(_: KeyPressEvent) -> None:
        if not chat.interrupt():
            chat.clear_or_quit()

    keys.add(Keys.BracketedPaste)(lambda event: chat.paste(pasted_text(event)))
    keys.add("c-v")(lambda _: chat.paste_image())
    keys.add("c-d", filter=Condition(lambda: not buffer.text))(lambda _: chat.screen.stop())
    keys.add("c-o")(lambda _: chat.toggle_reasoning())
    keys.add("c-t")(lambda _: chat.transcript.show_last_result())
    keys.add("c-g")(lambda _: chat.write_outside())
    keys.add("c-z")(lambda event: event.app.suspend_to_background())
    return ConditionalKeyBindings(merge_key_bindings([editor.keys(), keys]), ~is_searching)
