"""Finding plugins that do not ship with lowtide.

`plugin add` puts each in `HOME/plugins/NAME`, which outlasts an upgrade of lowtide's environment.
Nothing is read from there until a settings file names the plugin.
"""

import re
import site
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

GROUP = "lowtide.plugins"
RECORD, PACKAGES = "plugin.json", "packages"


class Installed(msgspec.Struct, frozen=True):
    """What a plugin's folder says of it."""

    target: str  # the entry point's value: `module` or `module:attribute`
    version: str
    source: str
    linked: str | None = None  # the folder that its code is imported from, in place


def plugin_folder(name: str, home: Path) -> Path | None:
    """None if no plugin can have this name."""
    return home / "plugins" / name if re.fullmatch(r"\w[\w.-]{0,99}", name) else None


def installed(folder: Path) -> Installed:
    return msgspec.json.decode((folder / RECORD).read_bytes(), type=Installed)


def find_plugin(name: str, home: Path) -> Any:
    """Import the plugin that has this entry-point name, or return None if none has."""
    if (folder := plugin_folder(name, home)) and folder.is_dir():
        return load(folder)
    target = in_environment().get(name)
    return _imported(target) if target else None


def is_plugin(name: str, home: Path) -> bool:
    """Whether `find_plugin` would find it. Runs none of its code."""
    folder = plugin_folder(name, home)
    return bool(folder and folder.is_dir()) or name in in_environment()


def load(folder: Path) -> Any:
    """Its paths go last, so that a plugin's packages never shadow lowtide's own."""
    record = installed(folder)
    if record.linked and record.linked not in sys.path:
        sys.path.append(record.linked)
    if (packages := str(folder / PACKAGES)) not in sys.path:
        site.addsitedir(packages)
    return _imported(record.target)


def in_environment() -> dict[str, str]:
    """The targets of the plugins that were installed beside lowtide by other means."""
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group=GROUP)}


def _imported(target: str) -> Any:
    module, _, attribute = target.partition(":")
    try:
        found = import_module(module.strip())
    except SystemExit as error:
        raise ImportError(f"it called exit({error.code!r}) when imported") from None
    return getattr(found, attribute.strip()) if attribute else found
