"""Gives the model AGENTS.md, or else CLAUDE.md, from lowtide's home and from each folder between
the repository's root and the workspace."""

import os
from typing import Annotated

from msgspec import Meta

from lowtide.context.intake import level
from lowtide.core import tokens
from lowtide.core.prompts import prompt
from lowtide.plugins import Host, Section
from lowtide.tools import guidance

_NAMES = ("AGENTS.md", "CLAUDE.md")
_WINDOW_SHARE = 12


class Settings(Section):
    max_tokens: Annotated[
        int, Meta(gt=0, description="For all the files, and at most a twelfth of the window.")
    ] = 16_000


def setup(host: Host, settings: Settings) -> None:
    warned: set[str] = set()

    def render() -> str:
        found = _found(host)
        budget = min(settings.max_tokens, guidance.window(host) // _WINDOW_SHARE)
        cap = level([tokens.estimate(text) for text in found.values()], budget)
        parts = []
        for name, text in found.items():
            if (kept := tokens.head(text, cap)) != text:
                line = kept.count("\n") + 1
                kept += f"\n[cut here; read the rest of {name} from offset={line}]"
                if name not in warned:
                    warned.add(name)
                    host.warn(f"{name} is cut at line {line} to fit {cap:,} tokens. Shorten it.")
            parts.append(f"From {name}:\n{kept}")
        return prompt("instructions", files="\n\n".join(parts)) if parts else ""

    guidance.keep_current(host, "project-instructions", render)


def _found(host: Host) -> dict[str, str]:
    """Each folder's file by the name that the model would read it by; the most general first."""
    found = {}
    if text := guidance.read(host, path := host.settings.home / _NAMES[0]):
        found[str(path)] = text
    for folder in guidance.project_folders(host):
        for name in _NAMES:
            if text := guidance.read(host, folder / name):
                found[os.path.relpath(folder / name, host.workspace)] = text
                break
    return found
