"""A tool: what the model is told about it, and the function behind it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import msgspec

from lowtide.context.intake import Output
from lowtide.core.events import ToolSpec

if TYPE_CHECKING:
    from lowtide.plugins.host import Host


class ToolCall(msgspec.Struct, frozen=True):
    """What a running tool is given beside its arguments."""

    host: "Host"
    id: str
    limit: int  # the estimated tokens that a result may have before it is spilled


class Tool(msgspec.Struct, frozen=True):
    """`arguments` is a msgspec Struct, or a JSON Schema if `run` takes a plain dict.

    `run` raises `ToolError` to fail. `read_only` tools run in parallel, and their results may be
    cleared. A `paged` tool keeps within `ToolCall.limit` itself, so that reading a spill file
    never spills again; it may be run a second time with a lower limit.
    """

    name: str
    description: str
    arguments: type[msgspec.Struct] | dict[str, Any]
    run: Callable[[Any, ToolCall], Awaitable[Output | str]]
    read_only: bool = False
    paged: bool = False

    def spec(self) -> ToolSpec:
        schema = self.arguments
        if not isinstance(schema, dict):
            (root,), definitions = msgspec.json.schema_components([schema])
            schema = _lean(root, definitions)
            schema.pop("description", None)
        return ToolSpec(self.name, self.description, schema, self.read_only)


def _lean(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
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
