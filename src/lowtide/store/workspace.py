"""What lies in and around a workspace: its repository, and programs that it cannot have planted."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path


def inside(path: str, folder: str) -> bool:
    if sys.platform == "darwin":  # its file systems ignore case
        path, folder = path.casefold(), folder.casefold()
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def repository_root(workspace: Path) -> Path | None:
    """The nearest folder at or above `workspace` that has a `.git`."""
    folders = (workspace, *workspace.parents)
    return next((folder for folder in folders if os.path.lexists(folder / ".git")), None)


def find_program(name: str, folders: Iterable[str], workspace: str) -> str | None:
    """The real path of the first one in `folders` that is not in the workspace."""
    for folder in folders:
        path = f"{folder}/{name}"
        if folder.startswith("/") and os.access(path, os.X_OK) and Path(path).is_file():
            real = os.path.realpath(path)
            if workspace == "/" or not inside(real, workspace):
                # BusyBox goes by the name that it is called by.
                return path if Path(real).name == "busybox" else real
    return None
