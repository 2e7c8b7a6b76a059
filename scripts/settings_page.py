"""Rewrite the reference in docs/settings.md from the settings' own schema.

Usage: python scripts/settings_page.py
"""

import json
import tempfile
from pathlib import Path

import msgspec

from lowtide.config import describe
from lowtide.config.model import ModelConfig
from lowtide.config.settings import Settings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
MARK = "<!-- The rest is written by scripts/settings_page.py. -->"


def table(kind, nested):
    """The keys of one block of settings, then those of the blocks inside it."""
    _, definitions = msgspec.json.schema_components([kind])
    for name, schema in definitions.items():
        if not schema["properties"] or (name != kind.__name__ and name not in nested):
            continue
        if name != kind.__name__:
            yield f"{nested[name]}\n"
        yield "| key | default | meaning |\n|---|---|---|"
        for key, field in schema["properties"].items():
            default = field.get("default")
            shown = "" if default in (None, [], {}, "") else f"`{json.dumps(default)}`"
            meaning = field.get("description", "").replace("|", "\\|")
            yield f"| `{key}` | {shown} | {meaning} |"
        yield ""


def page():
    with tempfile.TemporaryDirectory() as home:
        kinds = describe.row_types(Settings(home=Path(home), environment={}))
    lines = [PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK, "", "## A model\n"]
    lines += table(ModelConfig, {})
    lines.append("## Rows\n")
    for name, kind in kinds.items():
        lines.append(f"### `{name}`\n\n{' '.join(kind.description.split())}\n")
        lines += table(kind.settings, {"Server": "Each server:"})
    return "\n".join(lines).rstrip() + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
