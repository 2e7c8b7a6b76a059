"""Settings as data to show: their effective values, and their schema."""

from typing import Any

import msgspec

from lowtide.config.builtin import BUILTINS
from lowtide.config.model import ModelConfig
from lowtide.config.rows import RowType, row_type
from lowtide.config.secrets import masked
from lowtide.config.settings import Settings


def effective(settings: Settings, model_id: str | None = None) -> dict[str, Any]:
    """Every value in force, with keys hidden."""
    chosen = settings.priced(model_id)
    others = [entry.model for key, entry in settings.listed.items() if key != chosen.id]
    return {
        "home": str(settings.home),
        "files": [str(path) for path in settings.files],
        "model": chosen.id,
        "budget": msgspec.to_builtins(settings.budget(chosen)),
        "models": [
            {
                "id": model.id,
                "provider": model.provider,
                "config": masked(
                    msgspec.to_builtins(model.config) | {"baseURL": masked(model.base_url)},
                    settings.secrets,
                ),
            }
            for model in (chosen, *others)
        ],
        "plugins": [
            {
                "id": row.id,
                "disabled": not row.enabled,
                "config": masked(msgspec.to_builtins(row.settings), settings.secrets),
            }
            for row in settings.rows.values()
        ],
    }


def row_types(settings: Settings) -> dict[str, RowType]:
    """Every built-in row, used or not, and every plugin that the settings name."""
    builtin = {name: kind for name in BUILTINS if (kind := row_type(name, settings.home))}
    return builtin | {row.id: row.type for row in settings.rows.values()}


def schema(settings: Settings) -> dict[str, Any]:
    """A JSON Schema for a settings file, which editors can complete from."""
    kinds = row_types(settings)
    types = [ModelConfig, *(kind.settings for kind in kinds.values())]
    (model, *configs), definitions = msgspec.json.schema_components(types)
    text = {"type": "string"}
    row = _object(id=text, name=text, config={"type": "object"}, disabled={"type": "boolean"})
    row["allOf"] = [
        {
            "if": {"properties": {"id": {"const": name}}, "required": ["id"]},
            "then": {"description": kind.description, "properties": {"config": config}},
        }
        for (name, kind), config in zip(kinds.items(), configs, strict=True)
    ]
    rows = {"$ref": "#/$defs/rows"}
    models = {"type": "array", "items": _object(id=text, provider=text, config=model)}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "lowtide settings",
        "anyOf": [rows, _object(models=models, plugins=rows, mcpServers={"type": "object"})],
        "$defs": {"rows": {"type": "array", "items": row}, **definitions},
    }


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}
