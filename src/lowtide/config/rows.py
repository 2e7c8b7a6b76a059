"""Rows: what each one is, and its settings once every layer has had its say."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from msgspec import Struct

from lowtide.config.builtin import BUILTINS
from lowtide.config.discovery import find_plugin
from lowtide.config.errors import Place
from lowtide.core.section import Section


class NoSettings(Section):
    pass


class RowType(Struct, frozen=True):
    settings: type[Struct]
    description: str
    setup: Callable[[Any, Any], None] | None = None  # called with the host and the settings


# Stands for a plugin until it is known to be on, since importing it runs its code.
UNLOADED = RowType(NoSettings, "A plugin that is off. Its settings show once it is on.")


class Row(Struct):
    id: str
    type: RowType
    settings: Struct
    enabled: bool = True
    source: Path | None = None  # the last file that mentioned it
    written: dict[str, Any] = {}  # its `config` as that file has it, variables unread

    @property
    def place(self) -> Place:
        return Place(str(self.source or "settings"), row=self.id)


def builtin_id(name: str) -> str | None:
    """The built-in row that an id, or a package name of DSH's, stands for."""
    bare = name.removeprefix("@deepseek-ai/")
    return next((key for key, row in BUILTINS.items() if bare in (key, *row.names)), None)


def row_type(name: str, home: Path) -> RowType | None:
    """Load a built-in row by its id, or a plugin by its name."""
    if builtin := BUILTINS.get(name):
        path, _, attribute = builtin.target.partition(":")
        found = getattr(import_module(path), attribute) if attribute else import_module(path)
    elif (found := find_plugin(name, home)) is None:
        return None
    description = (found.__doc__ or "").strip().split("\n\n")[0]
    if isinstance(found, type):
        return RowType(found, description)
    return RowType(getattr(found, "Settings", NoSettings), description, found.setup)
