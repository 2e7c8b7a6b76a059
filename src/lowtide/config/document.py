"""One settings file: reading it within limits, and reading its variables."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from lowtide.config.errors import Place, convert
from lowtide.core.encoding import decode
from lowtide.core.errors import UsageError
from lowtide.core.section import Section
from lowtide.core.text import clean

MAX_BYTES = 1 << 20
# These three hold after aliases and merge keys are followed.
MAX_VALUES = 100_000
MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 32
# What code that reads untyped data raises when the data has another shape.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
# A default may hold variables itself, one level deep.
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-((?:\$\{[^{}]*+\}|[^{}])*+))?\}")


class RowEntry(Section):
    id: str | None = None
    name: str | None = None
    config: dict[str, Any] | msgspec.UnsetType | None = msgspec.UNSET
    disabled: bool | None = None


class ModelEntry(Section):
    id: str
    provider: str | None = None
    config: dict[str, Any] | None = None


class SettingsFile(Section):
    models: list[ModelEntry] | None = None
    plugins: list[RowEntry] | None = None
    mcp_servers: dict[str, Any] | None = None  # short for the row `mcp`, as other tools write it


def read(path: Path) -> SettingsFile:
    return parse(load_yaml(path, "safe"), str(path))


def parse(data: Any, where: str) -> SettingsFile:
    _measure(data, where)
    if isinstance(data, list):
        data = {"plugins": data}
    if not isinstance(data, dict | None):
        raise UsageError(
            f"{where}: write a list of rows, or a mapping with `models` and `plugins`.",
            code="bad-settings-shape",
            file=where,
        )
    return convert(data or {}, SettingsFile, Place(where))


def load_yaml(path: Path, mode: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import YAMLError

    class Measured(SafeConstructor):
        def construct_document(self, node: Any) -> Any:
            # Merge keys multiply the work of building the values, so count before that.
            for _ in _leaves(node, _inside_node, str(path)):
                pass
            return super().construct_document(node)

    # No setting is a date, and `anthropic-version: 2023-06-01` is text.
    Measured.add_constructor("tag:yaml.org,2002:timestamp", Measured.construct_yaml_str)
    text = ""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(
                f"{path} is over 1 MiB, which no settings need. Check the path.",
                code="file-too-large",
                path=path,
            )
        yaml = YAML(typ=mode, pure=True)
        yaml.preserve_quotes = True
        if mode == "safe":
            yaml.Constructor = Measured
        return yaml.load(text := decode(data))
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. Check the path.",
            code="unreadable",
            path=path,
            reason=error.strerror,
        ) from None
    except (YAMLError, AssertionError, *MALFORMED) as error:
        # Only the problem and its place: the parser's own message quotes the line, key and all.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "cannot be parsed")
        place = f"{path}:{mark.line + 1}" if mark else path
        problem = re.sub(
            r"(?s) with value.*|(?<=alias) '.*|(?<=tag) '.*|(?<=handle) '.*", "", problem
        )
        near = text.split("\n")[max(0, mark.line - 1) : mark.line + 1] if mark else []
        if odd := re.search("[\xa0\u3000：]", "".join(near)):
            problem += f", and U+{ord(odd[0]):04X} here or just above is no plain space or colon"
        raise UsageError(
            f"{place}: {problem}. Mend the YAML.",
            code="bad-yaml",
            place=place,
            problem=problem,
        ) from None


def expand(value: Any, environment: Mapping[str, str], missing: list[str]) -> Any:
    """Read each `${NAME}` or `${NAME:-default}`. A value that lacks one is left out, and noted."""
    if isinstance(value, str):
        unset: list[str] = []
        text = _expanded(value, environment, unset)
        missing += unset
        return msgspec.UNSET if unset else text
    if isinstance(value, list):
        items = (expand(item, environment, missing) for item in value)
        return [item for item in items if item is not msgspec.UNSET]
    if isinstance(value, dict):
        pairs = ((key, expand(item, environment, missing)) for key, item in value.items())
        return {key: item for key, item in pairs if item is not msgspec.UNSET}
    return value


def variables_in(value: object) -> list[str]:
    named = _VARIABLE.findall(str(value))
    return [each for name, default in named for each in (name, *variables_in(default))]


def _expanded(text: str, environment: Mapping[str, str], unset: list[str]) -> str:
    def value_of(found: re.Match[str]) -> str:
        name, default = found.groups()
        if value := environment.get(name):
            return value
        if default is None:
            unset.append(name)
        return _expanded(default or "", environment, unset)

    return _VARIABLE.sub(value_of, text)


def _measure(data: Any, where: str) -> None:
    for name, value in _leaves(data, _inside_data, where):
        if flaw := _flaw(value):
            raise UsageError(f"{where}: {clean(str(name))} holds {flaw}. Change the value.")


def _inside_data(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, dict):
        return [(key, part) for key in value for part in (key, value[key])]
    return [(None, item) for item in value] if isinstance(value, list | tuple) else None


def _inside_node(node: Any) -> list[tuple[Any, Any]] | None:
    if node.id == "mapping":
        return [(None, part) for pair in node.value for part in pair]
    return [(None, item) for item in node.value] if node.id == "sequence" else None


def _leaves(
    root: Any, inside: Callable[[Any], list[tuple[Any, Any]] | None], where: str
) -> Iterator[tuple[Any, Any]]:
    """Each plain value and the key that holds it, as often as aliases repeat it, within limits."""
    pending, values, characters = [("the file", root, 0)], 1, 0
    while pending:
        name, value, depth = pending.pop()
        if (parts := inside(value)) is None:
            text = getattr(value, "value", value)
            characters += len(text) if isinstance(text, str) else 0
            yield name, value
        else:
            values += len(parts)
            pending += [(key or name, part, depth + 1) for key, part in parts]
        if values > MAX_VALUES or depth > MAX_DEPTH or characters > MAX_CHARACTERS:
            raise UsageError(
                f"{where} has over {MAX_VALUES:,} values, {MAX_CHARACTERS:,} characters or "
                f"{MAX_DEPTH} levels. Look for an alias that repeats itself."
            )


def _flaw(value: object) -> str | None:
    """What YAML can hold, and JSON or a system call cannot."""
    if isinstance(value, str):
        return None if clean(value) == value else "a NUL or half a Unicode character"
    if isinstance(value, int | float):
        return None if abs(value) < 1 << 63 else "a number that is too large, or not a number"
    return "binary data or a set" if isinstance(value, bytes | set) else None
