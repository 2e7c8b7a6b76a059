"""A `config` as form fields made from its schema, and the fields as a `config` again."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any, Literal

import msgspec
from msgspec import Struct

from lowtide.config import document
from lowtide.config.errors import Place, SettingsError
from lowtide.config.secrets import masked

Kind = Literal["choice", "number", "text", "lines", "json"]

_MASK = re.compile(r"\*\*\*\d+")
_DEEPEST = 3  # a section nested deeper, as one that holds its own kind is, is edited as JSON


class Field(Struct):
    path: tuple[str, ...]
    kind: Kind
    text: str  # as the file has it, with keys masked; empty if it is not set
    default: str
    description: str
    choices: list[str]
    hidden: dict[str, Any]  # mask -> the key behind it; never rendered

    @property
    def key(self) -> str:
        return ".".join(self.path)


def fields_of(section: type, written: Mapping[str, Any], secrets: Collection[str]) -> list[Field]:
    """One for each key. The keys of a section within it, such as `prices.input`, have their own."""
    (root,), definitions = msgspec.json.schema_components([section])

    def within(path: tuple[str, ...], schema: dict[str, Any], values: Any) -> Iterator[Field]:
        for key, inner in schema.get("properties", {}).items():
            inner, value = _resolved(inner, definitions), (values or {}).get(key)
            if inner.get("properties") and isinstance(value, dict | None) and len(path) < _DEEPEST:
                first, *rest = within((*path, key), inner, value)
                first.description = first.description or inner.get("description", "")
                yield from (first, *rest)
            else:
                yield _field((*path, key), inner, value, secrets)

    return list(within((), _resolved(root, definitions), written))


def with_texts(
    written: Mapping[str, Any], fields: list[Field], texts: Mapping[str, str], place: Place
) -> dict[str, Any]:
    """`written` with these fields changed. An empty one is left out, and so has its default."""
    config = deepcopy(dict(written))
    for key, text in texts.items():
        if (field := next((field for field in fields if field.key == key), None)) is None:
            raise SettingsError(
                place, f"there is no setting `{key}`. Reload the page.", "stale-page"
            )
        at = place.at(key)
        value = _unmasked(_parsed(field, text, at), field, at) if text.strip() else None
        _put(config, field.path, value)
    return config


def _put(config: dict[str, Any], path: tuple[str, ...], value: Any) -> None:
    key = path[0]
    if len(path) > 1:
        _put(inner := config.get(key) or {}, path[1:], value)
        value = inner or None
    if value is None:
        config.pop(key, None)
    else:
        config[key] = value


def _resolved(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """With its reference followed, and `X or null` as X: an empty field is the null."""
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        schema = options[0] | schema
    named: dict[str, Any] = definitions.get(schema.get("$ref", "").rpartition("/")[2], {})
    return named | schema


def _field(
    path: tuple[str, ...], schema: dict[str, Any], value: Any, secrets: Collection[str]
) -> Field:
    key = path[-1]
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
    return Field(
        path=path,
        kind=kind,
        text=text,
        default=default,
        description=schema.get("description", ""),
        choices=choices,
        hidden=hidden,
    )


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


def _unmasked(value: Any, field: Field, place: Place) -> Any:
    if isinstance(value, dict):
        return {key: _unmasked(item, field, place) for key, item in value.items()}
    if isinstance(value, list):
        return [_unmasked(item, field, place) for item in value]
    if not (isinstance(value, str) and _MASK.search(value)):
        return value
    if value not in field.hidden:
        raise SettingsError(
            place, "keep a hidden value as it is, or replace all of it.", "mask-edited"
        )
    return field.hidden[value]


def _text(kind: Kind, value: Any) -> str:
    if value is None or (isinstance(value, str) and kind != "json"):
        return value or ""
    if kind == "lines" and isinstance(value, list | tuple):
        return "\n".join(map(str, value))
    return json.dumps(value, ensure_ascii=False, indent=2, default=str)


def _parsed(field: Field, text: str, place: Place) -> Any:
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
                raise SettingsError(
                    place, f"this is not valid JSON: {error}.", "bad-json"
                ) from None
            return value
    return text if "\n" in text.strip() else text.strip()
