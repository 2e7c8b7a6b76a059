"""Entries of `mcpServers` as other tools write them, put in our words."""

from collections.abc import Mapping
from typing import Any

from lowtide.config import document

_SYNONYMS = {
    "alwaysAllow": "autoApprove",
    "environment": "env",
    "excludeTools": "disabledTools",
    "http_headers": "headers",
    "httpUrl": "url",
    "includeTools": "enabledTools",
    "serverUrl": "url",
    "tool_timeout_sec": "timeoutSeconds",
    "tools": "enabledTools",
    "transport": "type",
    "transportType": "type",
}
# `trust` would let every tool run unasked. Here only `autoApprove` does.
_WITHOUT_EFFECT = ("name", "source", "startup_timeout_sec", "trust", "watchPaths")
_MOST_SECONDS = 3600  # Cline and Roo count a `timeout` in seconds, up to this; others in ms
_WHAT_RUNS = ("command", "args", "cwd", "url")


def in_our_words(
    config: dict[str, Any], environment: Mapping[str, str]
) -> tuple[dict[str, Any], list[str]]:
    """The row's `config` with variables still unread, and a warning for each server left out.

    Without one of its arguments, a server would take the next for it.
    """
    if not isinstance(given := config.get("mcpServers"), dict):
        return config, []
    servers, warnings = {}, []
    for name, written in given.items():
        entry = _translated(written) if isinstance(written, dict) else written
        unset: list[str] = []
        if isinstance(entry, dict):
            document.expand([entry.get(key) for key in _WHAT_RUNS], environment, unset)
        if not unset:
            servers[name] = entry
        elif not entry.get("disabled"):
            warnings.append(
                f"{unset[0]} is not set, so the server `{name}` is left out. Set it, or write "
                f"${{{unset[0]}:-DEFAULT}}."
            )
    return config | {"mcpServers": servers}, warnings


def _translated(written: dict[str, Any]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for key, value in written.items():
        if key == "timeout" and isinstance(value, int | float):
            entry.setdefault("timeoutSeconds", value / 1000 if value > _MOST_SECONDS else value)
        elif key == "enabled" and isinstance(value, bool):
            entry.setdefault("disabled", not value)
        elif key not in _WITHOUT_EFFECT and value is not None:
            ours = _SYNONYMS.get(key, key)
            both_lists = isinstance(value, list) and isinstance(entry.get(ours), list)
            entry[ours] = entry[ours] + value if both_lists else _plain(value)
    if isinstance(words := entry.get("command"), list) and words and "args" not in entry:
        entry["command"], *entry["args"] = words
    return entry


def _plain(value: Any) -> Any:
    """An editor's workspace variable as a path, and a list's or mapping's values as text."""
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    return _as_text(value) if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    if isinstance(value, bool | float):
        return str(value).lower()
    if isinstance(value, str):  # a server starts in the workspace
        return value.replace("${workspaceFolder}", ".").replace("${userHome}", "${HOME}")
    return value
