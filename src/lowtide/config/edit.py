"""Changing one row of a settings file, with the rest of the file and its comments kept."""

from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from lowtide.config import document
from lowtide.config.rows import builtin_id


def with_row(
    path: Path, row_id: str, config: dict[str, Any] | None = None, disabled: bool | None = None
) -> tuple[Any, str]:
    """The file's content with this row added or changed, as data to check and as text to save."""
    data, rows = _load(path)
    row = next((row for row in rows if _is(row, row_id)), None)
    if row is None:
        rows.append(row := {"id": row_id})
    if config is not None:
        row["config"] = _updated(row.get("config"), config)
    if disabled is not None:
        row["disabled"] = disabled
    return data, _text(data)


def without_row(path: Path, row_id: str) -> tuple[Any, str]:
    data, rows = _load(path)
    for index in reversed([i for i, row in enumerate(rows) if _is(row, row_id)]):
        del rows[index]
    return data, _text(data)


def _load(path: Path) -> tuple[Any, list[Any]]:
    data = document.load_yaml(path, "rt") if path.exists() else None
    document.parse(data, str(path))
    if data is None:
        data = {}
    if isinstance(data, dict) and data.get("plugins") is None:
        data["plugins"] = []
    return data, data["plugins"] if isinstance(data, dict) else data


def _is(row: Any, row_id: str) -> bool:
    return any(
        row_id in (name, builtin_id(name or "")) for name in (row.get("id"), row.get("name"))
    )


def _updated(old: Any, new: Any) -> Any:
    """`new`, written into `old` where it can be, since comments hang on the old mappings."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return old if old == new and isinstance(old, bool) == isinstance(new, bool) else new
    for key in [key for key in old if key not in new]:
        del old[key]
    for key, value in new.items():
        old[key] = _updated(old.get(key), value)
    return old


def _text(data: Any) -> str:
    yaml, out = YAML(), StringIO()
    if isinstance(data, dict):
        yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(data, out)
    return out.getvalue()
