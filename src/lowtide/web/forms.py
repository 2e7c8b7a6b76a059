"""A row's settings as form fields made from its schema, and the fields as settings again."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from lowtide.config import document
from lowtide.config.builtin import BUILTINS
from lowtide.config.edit import Change
from lowtide.config.rows import Row, row_type
from lowtide.config.secrets import masked
from lowtide.config.settings import Settings, settings_file
from lowtide.core.errors import UsageError

Kind = Literal["choice", "number", "text", "lines", "json"]

SWITCH = ""  # the key of the field that turns a row on; the others are `row/key`
_MASK = re.compile(r"\*\*\*\d+")


class Field(Struct):
    key: str
    kind: Kind
    text: str  # as the file has it, with keys masked; empty if it is not set
    default: str
    description: str
    choices: list[str]
    hidden: dict[str, Any]  # mask -> the key behind it; never rendered


class Form(Struct):
    row: Row
    fields: list[Field]


class Submitted(Struct):
    """Only the fields that were changed, so that a page left open undoes nobody's edits."""

    fields: dict[str, str]


def target(settings: Settings) -> Path:
    """The file that changes are saved to."""
    return settings_file(settings.home, settings.profile)


def form(settings: Settings, row_id: str, keys: Collection[str] | None = None) -> Form:
    if (row := settings.rows.get(row_id)) is None:
        try:
            kind = row_type(row_id, settings.home) if row_id in BUILTINS else None
        except ImportError as error:
            raise UsageError(f"The row `{row_id}` cannot be loaded: {error}.") from None
        if kind is None:
            raise UsageError(f"There is no row `{row_id}`. Reload the page.")
        row = Row(row_id, kind, kind.settings(), enabled=False)
    (root,), definitions = msgspec.json.schema_components([row.type.settings])
    properties = _resolved(root, definitions).get("properties", {})
    fields = [
        _field(key, _resolved(schema, definitions), row.written.get(key), settings.secrets)
        for key, schema in properties.items()
        if keys is None or key in keys
    ]
    return Form(row, fields)


def changes(settings: Settings, submitted: Submitted) -> dict[str, Change]:
    """A row's `config` replaces the earlier one whole, so it repeats what was not changed."""
    found: dict[str, Change] = {}
    for name, text in submitted.fields.items():
        row_id, _, key = name.rpartition("/")
        shown = form(settings, row_id)
        # Merely naming a row that no file has named would turn it on.
        change = found.setdefault(row_id, Change(None, None if row_id in settings.rows else True))
        if key == SWITCH:
            change.disabled = text != "on"
            continue
        if (field := next((field for field in shown.fields if field.key == key), None)) is None:
            raise UsageError(f"{row_id} has no setting `{key}`. Reload the page.")
        change.config = dict(shown.row.written if change.config is None else change.config)
        if text.strip():
            change.config[key] = _unmasked(_parsed(field, text), field)
        else:
            change.config.pop(key, None)
    return found


def _resolved(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """With its reference followed, and `X or null` as X: an empty field is the null."""
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        schema = options[0] | schema
    named: dict[str, Any] = definitions.get(schema.get("$ref", "").rpartition("/")[2], {})
    return named | schema


def _field(key: str, schema: dict[str, Any], value: Any, secrets: Collection[str]) -> Field:
    kind: Kind = "json"
    choices = schema.get("enum", [])
    match schema.get("type"):
        case "boolean":
            kind, choices = "choice", ["true", "false"]
        case _ if choices and all(isinstance(choice, str) for choice in choices):
            kind = "choice"
        case "integer" | "number":
            kind = "number"
        case "string":
            kind = "text"
        case "array" if (schema.get("items") or {}).get("type") == "string":  # False for a pair
            kind = "lines"
    hidden: dict[str, Any] = {}
    text = _text(kind, _hide(value, masked({key: value}, secrets)[key], hidden))
    default = (
        _text(kind, schema.get("default")) if schema.get("default") not in ([], (), {}) else ""
    )
    return Field(key, kind, text, default, schema.get("description", ""), choices, hidden)


def _hide(value: Any, shown: Any, hidden: dict[str, Any]) -> Any:
    """A numbered mask for each value that holds a key, so that it can be moved and yet kept."""
    if isinstance(value, dict):
        return {key: _hide(item, shown[key], hidden) for key, item in value.items()}
    if isinstance(value, list):
        return [_hide(item, shown[index], hidden) for index, item in enumerate(value)]
    if value == shown:
        return value
    hidden[mask := f"***{len(hidden) + 1}"] = value
    return mask


def _unmasked(value: Any, field: Field) -> Any:
    if isinstance(value, dict):
        return {key: _unmasked(item, field) for key, item in value.items()}
    if isinstance(value, list):
        return [_unmasked(item, field) for item in value]
    if not (isinstance(value, str) and _MASK.search(value)):
        return value
    if value not in field.hidden:
        raise UsageError(f"{field.key}: keep a hidden value as it is, or replace all of it.")
    return field.hidden[value]


def _text(kind: Kind, value: Any) -> str:
    if value is None or (isinstance(value, str) and kind != "json"):
        return value or ""
    if kind == "lines" and isinstance(value, list | tuple):
        return "\n".join(map(str, value))
    return json.dumps(value, ensure_ascii=False, indent=2, default=str)


def _parsed(field: Field, text: str) -> Any:
    """What is not a number stays text: it may be a variable, and the settings will judge it."""
    match field.kind:
        case "lines":
            return [line.strip() for line in text.splitlines() if line.strip()]
        case "choice" if field.choices == ["true", "false"]:
            return {"true": True, "false": False}.get(text, text)
        case "number":
            for number in (int, float):
                with suppress(ValueError):
                    return number(text)
        case "json":
            try:
                value = json.loads(text)
                document.parse([{"config": {field.key: value}}], field.key)  # bounds its depth
            except (ValueError, RecursionError) as error:
                raise UsageError(f"{field.key} is not valid JSON: {error}.") from None
            return value
    return text if "\n" in text.strip() else text.strip()
