"""Skills: folders with a SKILL.md. The model sees each name and description, and loads the rest
with the `skill` tool when a task calls for it."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from lowtide.context.intake import level
from lowtide.core import tokens
from lowtide.core.prompts import prompt
from lowtide.core.text import one_line
from lowtide.plugins import Declared, Host, Section, Tool, ToolCall, ToolError
from lowtide.tools import guidance
from lowtide.tools.access import Access

_FOLDERS = (".agents/skills", ".claude/skills")
_WINDOW_SHARE = 25
_MOST_TOKENS = 4000
_SHORTEST_ENTRY = 12  # tokens
_FRONT_MATTER = r"(?s)---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)"
# Not a YAML parser: one is slow to import, and refuses the bare colons that real files have.
_DESCRIPTION = r"(?m)^description:[ \t]*(?:[>|][+-]?)?(.*(?:\n+[ \t].*)*)"


class Settings(Section):
    folders: Annotated[list[str], Meta(description="More folders that hold skills.")] = []


class Load(Struct):
    name: str


class Skill(Struct):
    folder: Path
    description: str
    body: str


def setup(host: Host, settings: Settings) -> None:
    async def load(given: Load, call: ToolCall) -> str:
        skills = _found(host, settings)
        if (skill := skills.get(given.name)) is None:
            raise ToolError(f"There is no such skill. These exist: {', '.join(skills) or 'none'}.")
        folder = Access(host).name(str(skill.folder))
        if (body := tokens.head(skill.body, call.limit)) != skill.body:
            body += f"\n[cut here; read the rest in {folder}/SKILL.md]"
        text = prompt("skill", skill=given.name, folder=folder, body=body)
        before = host.session.view.seq
        host.session.note(text, f"skill:{given.name}")
        # A checkpoint may have shortened the note, so to ask again always brings the text.
        return text if host.session.view.seq == before else "Loaded. Its text follows."

    offered = any(tool.name == "skill" for tool in host.session.view.envelope.tools)
    if offered or (not host.session.view.envelope.tools and _found(host, settings)):
        host.add_tool(
            Tool("skill", "Load a skill's instructions.", Load, load, effect=Declared("read"))
        )
        guidance.keep_current(host, "skills", lambda: _listing(host, _found(host, settings)))


def _listing(host: Host, skills: dict[str, Skill]) -> str:
    budget = min(_MOST_TOKENS, guidance.window(host) // _WINDOW_SHARE)
    lines = [f"- {name}: {skill.description}" for name, skill in skills.items()]
    del lines[budget // _SHORTEST_ENTRY :]
    cap = level([tokens.estimate(line) for line in lines], budget)
    lines = [tokens.head(line, cap) for line in lines]
    if left := len(skills) - len(lines):
        lines.append(f"[{left} more; an empty name lists them all]")
    return prompt("skills", skills="\n".join(lines)) if lines else ""


def _found(host: Host, settings: Settings) -> dict[str, Skill]:
    """By name. Of two with one name, the one nearer the workspace wins."""
    user = Path(host.settings.environment.get("HOME") or "~").expanduser()
    places = [root / name for root in guidance.project_folders(host)[::-1] for name in _FOLDERS]
    places += [host.workspace / Path(folder).expanduser() for folder in settings.folders]
    places += [host.settings.home / "skills", *(user / name for name in _FOLDERS)]
    skills: dict[str, Skill] = {}
    for place in places:
        with suppress(OSError):  # most of these places do not exist
            for folder in sorted(place.iterdir()):
                if folder.name not in skills and (text := guidance.read(host, folder / "SKILL.md")):
                    skills[folder.name] = _parse(folder, text)
    return skills


def _parse(folder: Path, text: str) -> Skill:
    front = re.match(_FRONT_MATTER, text)
    body = text[front.end() :].strip() if front else text
    stated = re.search(_DESCRIPTION, front[1]) if front else None
    description = stated[1].strip().strip("\"'") if stated else body.partition("\n")[0]
    return Skill(folder, one_line(description, 1024), body)
