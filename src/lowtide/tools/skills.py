"""Skills and commands: Markdown files that the user calls as `/name arguments`.

The model sees each skill's name and description, and loads the rest with the `skill` tool.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from lowtide.context.fairness import level
from lowtide.core import tokens
from lowtide.core.errors import UsageError
from lowtide.core.prompts import prompt
from lowtide.core.text import one_line
from lowtide.plugins import Command, Declared, Host, Prompt, Section, Tool, ToolCall, ToolError
from lowtide.tools import guidance, templates
from lowtide.tools.access import Access
from lowtide.tools.templates import Template

_MAKERS = (".agents", ".claude")
_WINDOW_SHARE = 25
_MOST_TOKENS = 4000
_SHORTEST_ENTRY = 12  # tokens
_MOST_COMMANDS = 1000  # in one place


class Settings(Section):
    folders: Annotated[list[str], Meta(description="More folders that hold skills.")] = []


class Load(Struct):
    name: str


def setup(host: Host, settings: Settings) -> None:
    def for_model() -> dict[str, Template]:
        return {name: each for name, each in _skills(host, settings).items() if each.for_model}

    async def load(given: Load, call: ToolCall) -> str:
        skills = for_model()
        if (skill := skills.get(given.name)) is None:
            raise ToolError(f"There is no such skill. These exist: {', '.join(skills) or 'none'}.")
        if (body := tokens.head(skill.body, call.limit)) != skill.body:
            body += f"\n[cut here; read the rest in {Access(host).name(str(skill.path))}]"
        text = _introduced(host, skill, body)
        before = host.session.view.seq
        host.session.note(text, f"skill:{given.name}")
        # A checkpoint may have shortened the note, so to ask again always brings the text.
        return text if host.session.view.seq == before else "Loaded. Its text follows."

    def offer_commands() -> None:
        _offer(host, "prompt", partial(_commands, host))
        _offer(host, "skill", partial(_skills, host, settings))

    offered = any(tool.name == "skill" for tool in host.session.view.envelope.tools)
    if offered or (not host.session.view.envelope.tools and for_model()):
        description = "Load a skill's instructions."
        host.add_tool(Tool("skill", description, Load, load, effect=Declared("read")))
        guidance.keep_current(host, "skills", lambda: _listing(host, for_model()))
    if not host.parent:
        host.on("start", offer_commands)
        host.on("turn_end", offer_commands)


def _offer(
    host: Host, kind: Literal["prompt", "skill"], found: Callable[[], dict[str, Template]]
) -> None:
    async def run(name: str, arguments: str) -> Prompt:
        if not (template := found().get(name)) or not template.for_user:
            raise UsageError(f"The file behind /{name} is gone.", code="command-gone", name=name)
        text = template.filled(arguments)
        return Prompt(_introduced(host, template, text) if kind == "skill" else text)

    for name, template in found().items():
        # A cloned repository must not put its prompt in the place of /undo or /permissions.
        taken = (held := host.commands.get(name)) and held.kind == "action"
        if template.for_user and not taken:
            help = one_line(template.description, 70)
            host.add_command(Command(name, help, partial(run, name), template.usage, kind=kind))


def _introduced(host: Host, skill: Template, body: str) -> str:
    folder = skill.path.parent
    return prompt("skill", skill=folder.name, folder=Access(host).name(str(folder)), body=body)


def _listing(host: Host, skills: dict[str, Template]) -> str:
    budget = min(_MOST_TOKENS, guidance.window(host) // _WINDOW_SHARE)
    lines = [f"- {name}: {skill.description}" for name, skill in skills.items()]
    del lines[budget // _SHORTEST_ENTRY :]
    cap = level([tokens.estimate(line) for line in lines], budget)
    lines = [tokens.head(line, cap) for line in lines]
    if left := len(skills) - len(lines):
        lines.append(f"[{left} more; an empty name lists them all]")
    return prompt("skills", skills="\n".join(lines)) if lines else ""


def _places(host: Host, name: str, more: list[Path]) -> list[Path]:
    """Nearest the workspace first, since of two files with one name the first wins."""
    project = guidance.project_folders(host)[::-1]
    near = [folder / maker / name for folder in project for maker in _MAKERS]
    far = [guidance.user_folder(host) / maker / name for maker in _MAKERS]
    return [*near, *more, host.settings.home / name, *far]


def _skills(host: Host, settings: Settings) -> dict[str, Template]:
    more = [host.workspace / Path(folder).expanduser() for folder in settings.folders]
    skills: dict[str, Template] = {}
    for place in _places(host, "skills", more):
        with suppress(OSError):  # most of these places do not exist
            for folder in sorted(place.iterdir()):
                path = folder / "SKILL.md"
                if folder.name not in skills and (skill := templates.load(host, path)):
                    skills[folder.name] = skill
    return skills


def _commands(host: Host) -> dict[str, Template]:
    """One in a folder is `/folder:name`."""
    commands: dict[str, Template] = {}
    for place in _places(host, "commands", []):
        owner = place.parent if place.parent == host.settings.home else None
        for path in islice(_markdown_under(place), _MOST_COMMANDS):
            name = "-".join(":".join(path.relative_to(place).with_suffix("").parts).split())
            if name not in commands and (command := templates.load(host, path, owner=owner)):
                commands[name] = command
    return commands


def _markdown_under(place: Path) -> Iterator[Path]:
    for folder, _, names in os.walk(place):
        yield from (Path(folder, name) for name in sorted(names) if name.lower().endswith(".md"))
