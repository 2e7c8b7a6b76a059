"""A plain function as a tool."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import msgspec

from lowtide.api.bridge import called
from lowtide.core.errors import UsageError
from lowtide.plugins import Declared, Output, Tool, ToolCall


def tool(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    read_only: bool = False,
    effect: Declared | None = None,
) -> Tool:
    """The schema comes from the annotations, and the description from the docstring.

    The function may be sync or async. A result that is not text is sent as JSON. If
    `effect` names the argument that holds a path, the function gets the real path that was allowed.
    """
    name = name or getattr(function, "__name__", "")

    async def run(given: msgspec.Struct, call: ToolCall) -> Output | str:
        stated = {k: v for k, v in msgspec.structs.asdict(given).items() if v is not msgspec.UNSET}
        if (
            call.path and effect and effect.argument
        ):  # it may be relative, and the workspace elsewhere
            stated[effect.argument] = call.path
        result = await called(function, **stated)
        if isinstance(result, Output | str):
            return result
        return "" if result is None else msgspec.json.encode(result, enc_hook=_plain).decode()

    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise UsageError(f"{name!r} cannot name a tool. Pass lowtide.tool(function, name=...).")
    try:
        made = Tool(
            name,
            inspect.getdoc(function) or name,
            _arguments(function),
            run,
            read_only,
            effect=effect,
        )
        made.spec()
    except (TypeError, NameError, RecursionError) as error:
        raise UsageError(
            f"{name} cannot be a tool: {error}. Give it named parameters of JSON types, "
            "dataclasses or msgspec Structs."
        ) from None
    return made


def _arguments(function: Callable[..., Any]) -> type[msgspec.Struct]:
    fields: list[Any] = []
    for each in inspect.signature(function, eval_str=True).parameters.values():
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise TypeError(f"`{each.name}` cannot be passed by its name")
        kind = Any if each.annotation is each.empty else each.annotation
        # An argument that is left out is not passed, so any default works as it does in Python.
        default = msgspec.NODEFAULT if each.default is each.empty else msgspec.UNSET
        fields.append((each.name, kind, default))
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)
