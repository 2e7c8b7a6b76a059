"""Changing rows and models in a settings file, with the rest of the file and its comments kept."""

from collections.abc import Mapping
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.error import YAMLError

from lowtide.config import document
from lowtide.config.comments import with_comments_of
from lowtide.config.rows import Row, builtin_id
from lowtide.core.encoding import decode


class RowChange(Struct):
    """None leaves that part of a row as it is."""

    config: dict[str, Any] | None = None
    disabled: bool | None = None

    def entry(self) -> dict[str, Any]:
        given = {"config": self.config, "disabled": self.disabled}
        return {key: value for key, value in given.items() if value is not None}

    def holds_in(self, row: Row) -> bool:
        return self.config in (None, row.written) and self.disabled in (None, not row.enabled)


def with_row(
    path: Path, row_id: str, config: dict[str, Any] | None = None, disabled: bool | None = None
) -> tuple[Any, str]:
    """The file's content with this row added or changed, as data to check and as text to save."""
    return with_rows(path, {row_id: RowChange(config, disabled)})


def with_rows(path: Path, changes: Mapping[str, RowChange]) -> tuple[Any, str]:
    rows = _rows_in(data := _load(path))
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
    rows = _rows_in(data := _load(path))
    for index in reversed([i for i, row in enumerate(rows) if _is(row, row_id)]):
        del rows[index]
    return _written(path, data)


def with_model(
    path: Path,
    model_id: str,
    *,
    provider: str | None = None,
    config: dict[str, Any] | None = None,
    default: bool = False,
) -> tuple[Any, str]:
    """Likewise with this model added or replaced. The `default` one goes first."""
    data = _load(path)
    if isinstance(data, list):
        data = {"plugins": data}
    models = _list_in(data, "models")
    place = next((n for n, model in enumerate(models) if model["id"] == model_id), None)
    given = {"id": model_id, "provider": provider, "config": config}
    entry = {key: value for key, value in given.items() if value}
    if place is None:
        models.insert(0 if default else len(models), entry)
    else:
        models[place] = _updated(models[place], entry)
        if default and place:
            models.insert(0, models.pop(place))
    return _written(path, data)


def without_model(path: Path, model_id: str) -> tuple[Any, str]:
    data = _load(path)
    models = data.get("models") or [] if isinstance(data, dict) else []
    for index in reversed([n for n, model in enumerate(models) if model["id"] == model_id]):
        del models[index]
    return _written(path, data)


def _load(path: Path) -> Any:
    if not path.exists():
        return {}
    document.read(path)
    data = document.load_yaml(path, "rt")
    return CommentedSeq() if data == [] else data or {}


def _rows_in(data: Any) -> list[Any]:
    return data if isinstance(data, list) else _list_in(data, "plugins")


def _list_in(data: dict[str, Any], key: str) -> list[Any]:
    found: list[Any] = data.get(key) or CommentedSeq()
    data[key] = found
    return found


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
    if isinstance(old, CommentedSeq) and isinstance(new, list):
        return _in_the_style_of(old, new)
    if shared or not (old and isinstance(old, dict) and isinstance(new, dict)):
        return new
    for key in [key for key in old if key not in new]:
        del old[key]
    for key, value in new.items():
        old[key] = _updated(old.get(key), value)
    return old if old else {}


def _in_the_style_of(old: CommentedSeq, new: list[Any]) -> CommentedSeq:
    """A list on one line stays on one, and an item that stays keeps its quotes."""
    texts = [item for item in old if isinstance(item, str)]
    styled = CommentedSeq(next((text for text in texts if text == item), item) for item in new)
    if old.fa.flow_style():
        styled.fa.set_flow_style()
    return styled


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
        old = decode(path.read_bytes())
        mended = with_comments_of(old, text)
        with suppress(YAMLError):
            text = mended if reader.load(mended) == data else text
        text = text.replace("\n", "\r\n") if "\r\n" in old else text
    return to_builtins(data), text  # a date becomes the text that a setting takes it for
