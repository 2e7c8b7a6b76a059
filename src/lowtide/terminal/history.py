"""Past prompts: one JSON string a line, in a file that only its owner can read."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import History

from lowtide.core.redactor import Redactor
from lowtide.store.files import open_private

_LOADED = 1 << 20  # bytes from the end of the file
_LONGEST = 100_000  # characters; the session's log has the longer ones


class PromptHistory(History):
    """A history that cannot be read or written is no reason to stop, so neither raises."""

    def __init__(self, path: Path, redactor: Redactor) -> None:
        super().__init__()
        self._path, self._redactor = path, redactor

    def load_history_strings(self) -> Iterator[str]:
        lines = []
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LOADED))
            lines = file.readlines()
        for line in reversed(lines):
            with suppress(ValueError):
                if isinstance(text := json.loads(line), str):
                    yield text

    def store_string(self, string: str) -> None:
        if len(string) <= _LONGEST:
            line = json.dumps(self._redactor.text(string), ensure_ascii=False) + "\n"
            with suppress(OSError), open(self._path, "ab", opener=open_private) as file:
                file.write(line.encode(errors="replace"))
