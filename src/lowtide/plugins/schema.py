"""A tool's arguments: their JSON Schema, and reading what a model wrote against it."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from lowtide.core.errors import ToolError
from lowtide.core.text import clean, one_line

Schema = dict[str, Any]
Arguments = type[msgspec.Struct] | Schema

# With any of these, a schema may name keys outside its `properties`.
_MORE_KEYS = {"patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if"}


def schema_of(arguments: Arguments) -> Schema:
    return arguments if isinstance(arguments, dict) else _generated(arguments)


def read_arguments(tool: str, arguments: Arguments, written: str) -> tuple[Any, str]:
    """The arguments as the tool takes them, and as strict JSON, which is what the gate must judge.

    One that the tool would ignore is refused by name.
    """
    try:
        # Not msgspec's parser, which refuses the raw newlines and lone surrogates of some models.
        given = json.loads(written.strip() or "{}", strict=False)
        if "\\ud" in written or "\\uD" in written:
            given = json.loads(clean(json.dumps(given, ensure_ascii=False)))
        if complaint := unknown_argument(tool, schema_of(arguments), given):
            raise ToolError(complaint)
        kind = dict[str, Any] if isinstance(arguments, dict) else arguments
        taken = msgspec.convert(given, kind, strict=False)
        return taken, msgspec.json.encode(taken).decode()
    except msgspec.ValidationError as error:
        raise ToolError(f"Wrong arguments for {tool}: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise ToolError(
            f"The arguments are not valid JSON ({error}). If they were cut off, send less at once."
        ) from None


def unknown_argument(tool: str, schema: Schema, given: Any) -> str | None:
    """What to tell the model, if `given` has an argument that `schema` does not list."""
    complaint = next(_unknown(given, schema, tool), None)
    return complaint and f"{complaint} Nothing was done."


def _unknown(value: Any, schema: Any, where: str) -> Iterator[str]:
    """A complaint for each object in `value` that has keys which `schema` does not list."""
    if not isinstance(schema, dict) or not isinstance(value, dict | list):
        return
    if "anyOf" in schema and "properties" not in schema:
        kind = "object" if isinstance(value, dict) else "array"
        options = [s for s in schema["anyOf"] if s.get("type", kind) == kind]
        complaints = [next(_unknown(value, option, where), "") for option in options]
        if all(complaints):
            yield from complaints
    elif isinstance(value, list):
        for item in value:
            yield from _unknown(item, schema.get("items"), where)
    else:
        listed, others = schema.get("properties", {}), schema.get("additionalProperties")
        takes_more = others not in (None, False) or schema.keys() & _MORE_KEYS
        extra = [f"`{key}`" for key in value if key not in listed]
        if extra and "properties" in schema and not takes_more:
            yield (
                f"{where} has no argument {one_line(', '.join(extra), 200)}. "
                f"It takes: {', '.join(listed) or 'none'}."
            )
        for key, item in value.items():
            yield from _unknown(item, listed.get(key, others), f"{where}.{key}")


@cache
def _generated(arguments: type[msgspec.Struct]) -> Schema:
    (root,), definitions = msgspec.json.schema_components([arguments])
    schema = _lean(root, definitions)
    schema.pop("description", None)
    return schema


def _lean(schema: Schema, definitions: Schema) -> Schema:
    """The schema with references inlined and without the words that tell a model nothing."""
    schema = dict(schema)
    if reference := schema.pop("$ref", None):
        schema = definitions[reference.rpartition("/")[2]] | schema
    if options := [s for s in schema.pop("anyOf", ()) if s != {"type": "null"}]:
        lean = [_lean(option, definitions) for option in options]
        schema = (lean[0] if len(lean) == 1 else {"anyOf": lean}) | schema
    if "properties" in schema:
        schema["properties"] = {k: _lean(s, definitions) for k, s in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _lean(schema[key], definitions)
    if "enum" in schema and all(isinstance(value, str) for value in schema["enum"]):
        schema["type"] = "string"
    empty = [key for key in ("default", "required", "additionalProperties") if not schema.get(key)]
    return {key: value for key, value in schema.items() if key not in ("title", *empty)}
