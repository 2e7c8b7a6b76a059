"""Where a terminal's images come from: the clipboard, and files that are dropped on the window."""

import io
import os
import shlex
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from lowtide.core.errors import UsageError
from lowtide.tools.images import MOST_BYTES, is_image

_LONGEST_DROP = 8_000  # characters


def dropped(pasted: str) -> dict[str, bytes]:
    """The images by path, if `pasted` is nothing but their absolute paths.

    A terminal pastes a dropped file's path bare, quoted as for a shell, or as a `file://` address.
    """
    text = pasted.strip()
    if len(text) > _LONGEST_DROP or not text.lstrip("'\"").startswith(("/", "~/", "file://")):
        return {}
    with suppress(ValueError):
        return _images([text]) or _images(shlex.split(text))
    return {}


def from_clipboard() -> dict[str, bytes]:
    """It runs another program, so call it in a thread."""
    from PIL import ImageGrab

    try:
        held = ImageGrab.grabclipboard()
    except (NotImplementedError, OSError, ValueError) as error:
        raise UsageError(
            "Cannot read the clipboard, which on Linux takes a desktop with wl-paste or xclip. "
            "Drop the image's file on the window, or paste its path."
        ) from error
    if held is None or isinstance(held, list):
        return _images(held or [])
    held.save(png := io.BytesIO(), "PNG")
    return {"clipboard": png.getvalue()}


def _images(names: list[str]) -> dict[str, bytes]:
    """All of them, or none if one is not an image."""
    images = {}
    for name in names:
        given = unquote(name.removeprefix("file://")) if name.startswith("file://") else name
        path = Path(os.path.expanduser(given))  # noqa: PTH111 - pathlib's raises on an unknown user
        try:
            if not (path.is_absolute() and path.is_file()):
                return {}
            with path.open("rb") as file:
                if not is_image(start := file.read(16)):
                    return {}
                images[str(path)] = start + file.read(MOST_BYTES)
        except OSError:
            return {}
    return images
