"""The symlinks that lead to a settings file. No mount can guard one, so it is put back."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_MOST_FOLLOWED = 40  # the kernel's own limit


class Links:
    """Those on the way to `files`, as they are now."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._targets = {link: target for file in files for link, target in _passed(file)}

    def intact(self) -> list[Path]:
        """One that has changed between commands was changed by the user."""
        return [link for link, target in self._targets.items() if _target_of(link) == target]

    def mend(self, links: Iterable[Path]) -> Iterator[Path]:
        """Put back each that has changed, and yield it. What stood in its place is set aside."""
        for link in links:
            if _target_of(link) != (target := self._targets[link]):
                with suppress(OSError):
                    if os.path.lexists(link):
                        link.rename(f"{link}.replaced-{os.urandom(3).hex()}")
                    link.symlink_to(target)
                    yield link


def _passed(file: Path) -> Iterator[tuple[Path, Path]]:
    reached, ahead, followed = Path("/"), list(file.parts), 0
    while ahead and followed < _MOST_FOLLOWED:
        step = Path(os.path.normpath(reached / ahead.pop(0)))
        if target := _target_of(step):
            yield step, target
            ahead, followed = [*target.parts, *ahead], followed + 1
        else:
            reached = step


def _target_of(path: Path) -> Path | None:
    try:
        return path.readlink()
    except OSError:
        return None
