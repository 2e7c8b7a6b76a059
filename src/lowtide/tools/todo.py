"""The `todo_write` tool: the model's own task list, which every checkpoint repeats."""

from typing import Literal

import msgspec
from msgspec import Struct

from lowtide.core.events import Call
from lowtide.core.text import one_line
from lowtide.plugins import Declared, Host, Tool, ToolCall, ToolError

_NAME = "todo_write"
_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}
_MOST = 100


class Todo(Struct):
    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class Todos(Struct):
    todos: list[Todo]


def setup(host: Host, settings: object) -> None:
    description = "Replace your task list. Keep one for long work: it survives checkpoints."
    host.add_tool(Tool(_NAME, description, Todos, todo_write, effect=Declared("read")))


def todos_in(call: Call) -> list[Todo]:
    """The list that `call` writes, for an interface to show."""
    try:
        return msgspec.json.decode(call.arguments, type=Todos).todos if call.name == _NAME else []
    except (msgspec.DecodeError, RecursionError):
        return []


async def todo_write(given: Todos, call: ToolCall) -> str:
    if len(given.todos) > _MOST:
        raise ToolError(f"The list holds at most {_MOST} tasks. Drop or merge some.")
    lines = [f"{_MARKS[todo.status]} {one_line(todo.content, 300)}" for todo in given.todos]
    done = sum(1 for todo in given.todos if todo.status == "completed")
    text = "\n".join(["Your task list:", *lines]) if done < len(lines) else ""
    call.host.session.note(text, "todos", shown=False)
    return f"{done} of {len(lines)} done."
