"""What a task is, and the questions that its rules ask of a project."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass

Files = dict[str, str]  # path -> text


@dataclass(frozen=True)
class Turn:
    prompt: str
    check: str  # Python, run in the project after the last turn; the model never sees it
    # A solution that keeps the rules. It shows that the check can pass.
    solve: Callable[[Files], Files]


@dataclass(frozen=True)
class Task:
    name: str
    files: Files
    rules: str  # said once, before the first prompt
    kept: dict[str, Callable[[Files], bool]]  # whether the finished project keeps each rule
    turns: list[Turn]

    @property
    def prompts(self) -> list[str]:
        first, *rest = (turn.prompt for turn in self.turns)
        return [f"{self.rules}\n\n{first}", *rest]


def replacing(path: str, old: str, new: str) -> Callable[[Files], Files]:
    return lambda files: {path: files[path].replace(old, new)}


def appending(path: str, text: str) -> Callable[[Files], Files]:
    return lambda files: {path: f"{files.get(path, '')}\n\n{text}\n"}


def unchanged(before: Files, prefix: str) -> Callable[[Files], bool]:
    held = {path: text for path, text in before.items() if path.startswith(prefix)}
    return lambda files: all(files.get(path) == text for path, text in held.items())


def nodes(files: Files, prefix: str, kind: type) -> Iterator[ast.AST]:
    """Raises SyntaxError for a file that does not parse, which keeps no rule."""
    for path, text in files.items():
        if path.startswith(prefix) and path.endswith(".py"):
            yield from (node for node in ast.walk(ast.parse(text)) if isinstance(node, kind))


def names_used(files: Files, prefix: str) -> set[str]:
    return {node.id for node in nodes(files, prefix, ast.Name)}
