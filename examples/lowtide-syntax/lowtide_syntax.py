"""Tells the model at once when its edit has left a Python, JSON or TOML file that does not parse.

That saves the step in which it would find out from a test run. Files that are still broken are
repeated in every checkpoint, and `/syntax` lists them.
"""

import ast
import json
import tomllib
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from lowtide.core.events import Call
from lowtide.plugins import Command, Host, Output, Section

PARSERS = {".py": ast.parse, ".json": json.loads, ".toml": lambda b: tomllib.loads(b.decode())}


class Settings(Section):
    ignore: Annotated[
        tuple[str, ...],
        Meta(description="Patterns of paths to leave alone, such as JSON with comments."),
    ] = ("*/tsconfig*.json", "*/.vscode/*")


def setup(host: Host, settings: Settings) -> None:
    broken: dict[str, str] = {}

    def report() -> str:
        return "\n".join(f"{path}: {fault}" for path, fault in broken.items())

    def after_tool(call: Call, output: Output) -> None:
        if not output.hunks:  # the call changed no file
            return
        for path in output.seen:
            broken.pop(path, None)
            ignored = any(fnmatch(path, pattern) for pattern in settings.ignore)
            if not ignored and (fault := fault_in(Path(path))):
                broken[path] = fault
                output.status = f"The file no longer parses: {fault}"
        # The model has just been told, so the note waits for the next checkpoint.
        note = f"These files do not parse:\n{report()}" if broken else ""
        host.session.note(note, key="syntax", shown=False)

    async def show(_: str) -> str:
        return report() or "Every file edited since lowtide started parses."

    host.on("after_tool", after_tool)
    host.add_command(Command("syntax", "List the edited files that do not parse", show))


def fault_in(path: Path) -> str | None:
    try:
        if parse := PARSERS.get(path.suffix):
            parse(path.read_bytes())
    except SyntaxError as error:
        return f"{error.msg}, at line {error.lineno}"
    except (ValueError, RecursionError) as error:
        return str(error)
    return None
