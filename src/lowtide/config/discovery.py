"""Finding plugins that do not ship with lowtide."""

from pathlib import Path
from typing import Any

GROUP = "lowtide.plugins"


def find_plugin(name: str, home: Path) -> Any:
    """Import the plugin that has this entry-point name, or return None if none has."""
    from importlib.metadata import entry_points

    return next((entry.load() for entry in entry_points(group=GROUP, name=name)), None)
