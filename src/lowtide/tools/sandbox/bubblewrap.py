"""Bubblewrap's words for a map of zones."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from lowtide.tools.access import Level


def arguments(
    zones: list[tuple[str, Level]], *, tmp: Sequence[str], stand_ins: Mapping[str, str]
) -> list[str]:
    """`tmp` mounts `/tmp`. `stand_ins` gives what is seen in the place of a hidden file.

    The network is whichever bubblewrap itself is started in.
    """
    # Without --cap-drop, root could simply mount everything writable again.
    words = ["--unshare-all", "--share-net", "--die-with-parent", "--cap-drop", "ALL"]
    sealed = []
    for path, level in zones:
        if path == "/proc":
            continue
        if level != "hidden":
            words += ["--bind" if level == "write" else "--ro-bind", path, path]
        elif Path(path).is_dir():
            words += ["--tmpfs", path]
            sealed += ["--remount-ro", path]
        elif Path(path).is_file():
            words += ["--ro-bind", stand_ins.get(path, os.devnull), path]
        if path == "/":
            words += ["--dev", "/dev", "--proc", "/proc", *tmp]
    return [*words, *sealed]
