"""Checking the folders that settings name."""

import os
from pathlib import Path
from typing import Any

from lowtide.config.errors import Place, SettingsError

_KEYS = ("root", "folders", "cwd")  # those of built-in rows that hold paths


def check_homes(value: Any, place: Place, *, is_path: bool = False) -> None:
    """Refuse a `~name` in a row's config that is nobody's home."""
    if isinstance(value, dict):
        for key, inner in value.items():
            within = place.at(f"{place.key}.{key}" if place.key else key)
            check_homes(inner, within, is_path=key in _KEYS)
    elif isinstance(value, list):
        for inner in value:
            check_homes(inner, place, is_path=is_path)
    elif is_path and isinstance(value, str):
        try:
            Path(value).expanduser()
        except RuntimeError:
            home = value.partition("/")[0]
            problem = f"`{home}` is no user's home. Write `~/` for your own, or a full path."
            raise SettingsError(place, problem, "no-such-home", name=home) from None


def check_writable(folder: Path, place: Place) -> None:
    """Refuse a folder that could be neither made nor written in. Makes nothing."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not os.path.isdir(nearest):  # noqa: PTH112 - Path's may raise
        problem = f"{nearest} is not a folder. Name a folder, or one that can be made."
        raise SettingsError(place, problem, "not-a-folder", path=str(nearest))
    if not os.access(nearest, os.W_OK | os.X_OK):
        problem = f"{nearest} cannot be written in. Name another folder."
        raise SettingsError(place, problem, "not-writable", path=str(nearest))
