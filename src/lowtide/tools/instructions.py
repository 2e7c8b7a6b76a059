"""Gives the model AGENTS.md and CLAUDE.md, with the files that they import.

Those from the repository's root down to the workspace go in the system prompt. One further down
comes as a note once the model works there.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from lowtide.context.fairness import level
from lowtide.core import tokens
from lowtide.core.effects import normalised
from lowtide.core.events import Call
from lowtide.core.prompts import prompt
from lowtide.plugins import Host, Output, Section
from lowtide.tools import guidance

_WINDOW_SHARE = 12
_DEEPEST_IMPORT = 5
_MOST_FILES = 100
_CODE = r"(?ms)^ *(```|~~~).*?(?:^ *\1|\Z)|`[^`\n]*`"
# A name ends at a space, unless that is escaped, and at Chinese punctuation.
_IMPORT = r"(?<![A-Za-z0-9_@/.-])@((?:\\ |[^\s@，。；：、）」])+)"
_CD = r"""(?:^|[;&(\n])\s*cd +["']?([^\s"';&|)]+)"""
_OTHER_PEOPLES = {"node_modules", "site-packages", "vendor", ".git"}
_NESTED = "instructions:"


class Settings(Section):
    max_tokens: Annotated[
        int, Meta(gt=0, description="For all the files, and at most a twelfth of the window.")
    ] = 16_000


def setup(host: Host, settings: Settings) -> None:
    instructions = _Instructions(host, settings)
    guidance.keep_current(host, "project-instructions", instructions.general)
    host.on("before_turn", instructions.refresh_nested)
    host.on("after_tool", instructions.follow)


class _Instructions:
    def __init__(self, host: Host, settings: Settings) -> None:
        self._host, self._settings = host, settings
        self._warned: set[str] = set()
        self._visited: set[str] = set()  # folders looked into during this turn
        self._general: dict[Path, str] = {}

    def general(self) -> str:
        """The user's own file, then each folder's; the most general first."""
        host, found = self._host, dict[Path, str]()
        home, folders = host.settings.home, guidance.project_folders(host)
        if not self._add(home / "AGENTS.md", home, found):
            self._add(guidance.user_folder(host) / ".claude" / "CLAUDE.md", home, found)
        for folder in folders:
            self._add_folder(folder, folders[0], found)
        self._general = found
        return prompt("instructions", files=self._fitted(found, self._budget)) if found else ""

    def follow(self, call: Call, _: Output) -> None:
        """Bring in the files of each folder that `call` has worked in."""
        effect = self._host.session.view.effect(call)
        entered = re.findall(_CD, effect.command) if "cd " in effect.command else []
        places = [f"{normalised(folder, str(self._host.workspace))}/" for folder in entered]
        for path in (*effect.read, *effect.changed, *places):
            for folder in _folders_to(path):
                if folder not in self._visited:
                    self._visited.add(folder)
                    self._note_nested(folder)

    def refresh_nested(self, _: object) -> None:
        self._visited.clear()
        for key in [key for key in self._host.session.view.notes if key.startswith(_NESTED)]:
            self._note_nested(key.removeprefix(_NESTED))

    @property
    def _budget(self) -> int:
        return min(self._settings.max_tokens, guidance.window(self._host) // _WINDOW_SHARE)

    def _note_nested(self, folder: str) -> None:
        host, key, found = self._host, _NESTED + folder, dict(self._general)
        self._add_folder(host.workspace / folder, host.workspace, found)
        own = {path: text for path, text in found.items() if path not in self._general}
        notes = host.session.view.notes
        if not own:
            if key in notes:
                host.session.note(f"The instructions for {folder}/ are withdrawn.")
                host.session.note("", key)
            return
        # Every checkpoint repeats these, so together they keep to one budget.
        used = sum(n.tokens for k, n in notes.items() if k.startswith(_NESTED) and k != key)
        files = self._fitted(own, max(0, self._budget - used))
        host.session.note(prompt("instructions-nested", folder=folder, files=files), key)

    def _add_folder(self, folder: Path, root: Path, found: dict[Path, str]) -> None:
        """Beside an AGENTS.md, a CLAUDE.md is mostly its twin, unless it builds on it."""
        has_agents = self._add(folder / "AGENTS.md", root, found)
        claude = folder / "CLAUDE.md"
        if not has_agents or _imports_agents(guidance.read(self._host, claude, owner=root)):
            self._add(claude, root, found)
        for name in (".claude/CLAUDE.md", "CLAUDE.local.md"):
            self._add(folder / name, root, found)

    def _add(self, path: Path, owner: Path, found: dict[Path, str], depth: int = 0) -> bool:
        """Add a file and what it imports, each once. Return whether it has any text."""
        if not (text := guidance.read(self._host, path, owner=owner)):
            return False
        if text in found.values():
            return True
        if depth > _DEEPEST_IMPORT or len(found) >= _MOST_FILES:
            limits = f"{_DEEPEST_IMPORT} deep and to {_MOST_FILES} files"
            self._warn_once(path, f"{self._name(path)} is left out: imports go {limits}.")
            return True
        found[path] = text
        for name in _imports(text):
            user = guidance.user_folder(self._host)
            target = user / name[2:] if name.startswith("~/") else path.parent / name
            target = Path(os.path.normpath(target))
            added = self._add(target, owner, found, depth + 1)
            # Most other words after an @ are people, packages or decorators.
            if not added and (name.lower().endswith(".md") or os.path.isfile(target)):  # noqa: PTH113
                self._warn_once(
                    target,
                    f"{self._name(path)} imports {name}, which is left out. An import is a text "
                    "file in the project, or a Markdown file elsewhere.",
                )
        return True

    def _fitted(self, found: dict[Path, str], budget: int) -> str:
        cap = level([tokens.estimate(text) for text in found.values()], budget)
        parts = []
        for path, text in found.items():
            name = self._name(path)
            if (kept := tokens.head(text, cap)) != text:
                line = kept.count("\n") + 1
                kept += f"\n[cut here; read the rest of {name} from offset={line}]"
                self._warn_once(
                    path, f"{name} is cut at line {line} to fit {cap:,} tokens. Shorten it."
                )
            parts.append(f"From {name}:\n{kept}")
        return "\n\n".join(parts)

    def _name(self, path: Path) -> str:
        """The name that the model would read it by."""
        in_project = path.is_relative_to(guidance.project_folders(self._host)[0])
        return os.path.relpath(path, self._host.workspace) if in_project else str(path)

    def _warn_once(self, about: Path, text: str) -> None:
        if str(about) not in self._warned:
            self._warned.add(str(about))
            self._host.warn(text)


def _imports(text: str) -> list[str]:
    """The names after each @, outside code."""
    names = re.findall(_IMPORT, re.sub(_CODE, "", text)) if "@" in text else []
    return [name.replace("\\ ", " ").rstrip(".,;:!?)]*\"'") for name in names]


def _imports_agents(text: str | None) -> bool:
    return any(name.removeprefix("./") == "AGENTS.md" for name in _imports(text or ""))


def _folders_to(path: str) -> Iterator[str]:
    """The folders on the way from the workspace to a normalised path inside it."""
    parts = [] if path.startswith("/") or "\0" in path else path.split("/")[:-1]
    for depth, part in enumerate(parts, 1):
        if part in _OTHER_PEOPLES:
            return
        yield "/".join(parts[:depth])
