"""Changing rows of a settings file, with the rest of the file and its comments kept."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from io import StringIO
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

from lowtide.config import document
from lowtide.config.rows import Row, builtin_id
from lowtide.config.settings import Patch, Settings, settings_file

_COMMENT = re.compile(
    r"( *)(?:(?:\w+:)? *(?:\[\]|\{\})? +)?(#.*)"
)  # alone, or after an empty value


class Change(Struct):
    """None leaves that part of a row as it is."""

    config: dict[str, Any] | None = None
    disabled: bool | None = None

    def entry(self) -> dict[str, Any]:
        given = {"config": self.config, "disabled": self.disabled}
        return {key: value for key, value in given.items() if value is not None}

    def holds_in(self, row: Row) -> bool:
        return self.config in (None, row.written) and self.disabled in (None, not row.enabled)


class Trial(Settings):
    """The settings as they would be with `data` in the profile's file, or else in the home's."""

    def __init__(self, now: Settings, patches: Sequence[Patch], data: Any) -> None:
        self._data = data
        super().__init__(
            now.profile, patches, home=now.home, environment=now.environment, extended=now.extended
        )

    def check_budgets(self, model_id: str | None = None) -> None:
        for listed in (self.find(model_id), *self.listed.values()):
            self.budget(listed.model)

    def _layers(self, patches: Sequence[Patch]) -> list[Patch]:
        base = settings_file(self.home)
        return [*[base] * (self.profile is not None and base.exists()), self._data, *patches]


def with_row(
    path: Path, row_id: str, config: dict[str, Any] | None = None, disabled: bool | None = None
) -> tuple[Any, str]:
    """The file's content with this row added or changed, as data to check and as text to save."""
    return with_rows(path, {row_id: Change(config, disabled)})


def with_rows(path: Path, changes: Mapping[str, Change]) -> tuple[Any, str]:
    data, rows = _load(path)
    for row_id, change in changes.items():
        row = next((row for row in rows if _is(row, row_id)), None)
        if row is None:
            rows.append(row := {"id": row_id})
            if row_id == "mcp" and "mcpServers" in data:  # the short form cannot stand beside it
                row["config"] = {"mcpServers": data.pop("mcpServers")}
        for key, value in change.entry().items():
            row[key] = _updated(row.get(key), value)
    return _written(path, data)


def without_row(path: Path, row_id: str) -> tuple[Any, str]:
    data, rows = _load(path)
    for index in reversed([i for i, row in enumerate(rows) if _is(row, row_id)]):
        del rows[index]
    return _written(path, data)


def _load(path: Path) -> tuple[Any, list[Any]]:
    data = None
    if path.exists():
        document.read(path)
        data = document.load_yaml(path, "rt")
    if data is None:
        data = {}
    if isinstance(data, dict):
        data["plugins"] = data.get("plugins") or CommentedSeq()
        return data, data["plugins"]
    data = data or CommentedSeq()
    return data, data


def _is(row: Any, row_id: str) -> bool:
    return any(
        row_id in (name, builtin_id(name or "")) for name in (row.get("id"), row.get("name"))
    )


def _updated(old: Any, new: Any) -> Any:
    """`new`, written into `old` where it can be, since comments hang on the old mappings."""
    if old == new and isinstance(old, bool) == isinstance(new, bool):
        return old
    # An anchored mapping is another row's too, and a merged key cannot be deleted.
    shared = getattr(old, "merge", None) or getattr(getattr(old, "anchor", None), "value", None)
    if shared or not (old and isinstance(old, dict) and isinstance(new, dict)):
        return new
    for key in [key for key in old if key not in new]:
        del old[key]
    for key, value in new.items():
        old[key] = _updated(old.get(key), value)
    return old if old else {}


def _written(path: Path, data: Any) -> tuple[Any, str]:
    """The data is read back from the text, so that what is checked is what is saved."""
    yaml, out, reader = YAML(), StringIO(), YAML(typ="safe", pure=True)
    yaml.width = 1 << 20
    if isinstance(data, dict):
        yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(data, out)
    text = out.getvalue().replace("\r\n", "\n")
    data = reader.load(text)
    if path.exists():
        old = path.read_bytes().decode("utf-8-sig", errors="replace")
        mended = "".join(_with_comments(old, text, set(_lines_in(reader.load(path)))))
        text = mended if reader.load(mended) == data else text
        text = text.replace("\n", "\r\n") if "\r\n" in old else text
    return to_builtins(data), text  # a date becomes the text that a setting takes it for


def _with_comments(old: str, new: str, values: set[str]) -> Iterator[str]:
    """ruamel hangs a comment line on the key above it, and drops it when that key goes."""
    before, after = old.splitlines(), new.splitlines()
    stripped = [[line.strip() for line in lines] for lines in (before, after)]
    for _, a, a_end, b, b_end in SequenceMatcher(None, stripped[0], stripped[1]).get_opcodes():
        for line in before[a:a_end]:
            found = line.strip() not in values and _COMMENT.fullmatch(line)
            if found and found[2].rstrip() not in new:
                yield f"{found[1]}{found[2]}\n"
        yield from (f"{line}\n" for line in after[b:b_end])


def _lines_in(value: Any) -> Iterator[str]:
    """The lines of every string, where a `#` starts no comment."""
    if isinstance(value, str):
        yield from map(str.strip, value.splitlines())
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _lines_in(item)
