"""How to start each client pointed at a gateway, without changing any of its files.

Each base URL that the client would have used becomes an upstream, so that its key goes where it
would have gone anyway.
"""

import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from lowtide.config.presets import PRESETS
from lowtide.core.errors import UsageError
from lowtide.core.text import inert, one_line
from lowtide.gateway.clients import PI_HEADER
from lowtide.gateway.upstream import checked

_ANTHROPIC, _OPENAI, _DEEPSEEK = (
    PRESETS[id].base_url for id in ("anthropic", "openai", "deepseek")
)
_CHATGPT = "https://chatgpt.com/backend-api/codex"
# -P keeps the workspace, which may be anyone's, off the module path.
_SERVER = [sys.executable, "-P", "-m", "lowtide", "gateway", "--mcp"]


class ClientLaunch(Struct):
    """A launcher changes `arguments` and `environment`, and calls `through` for each base URL."""

    program: str
    arguments: list[str]
    url: str  # the gateway's
    folder: Path  # private, and gone afterwards
    upstream: str | None = None  # if the user has stated it
    recall: bool = True
    environment: dict[str, str] = {}
    bases: dict[str, str] = {}
    advice: str = ""  # for the user, before the client starts

    def through(self, provider: str, base: str) -> str:
        """What to give the client in place of the base URL `base`."""
        start = f"/{quote(provider, safe='')}"
        self.bases[start] = upstream = checked(base if self.upstream is None else self.upstream)
        # The client adds `/v1` to its base URL or does not, whatever the stated upstream has.
        lacking = base.rstrip("/").endswith("/v1") and not upstream.endswith("/v1")
        return self.url + start + ("/v1" if lacking else "")

    def file(self, name: str, text: str) -> str:
        (path := self.folder / name).write_text(text, encoding="utf-8")
        return str(path)

    def take(self, *flags: str) -> str | None:
        """Remove an option from the user's arguments, and return its value."""
        for at, argument in enumerate(self.arguments):
            flag, equals, value = argument.partition("=")
            if argument == "--":
                break
            if flag in flags and (equals or at + 1 < len(self.arguments)):
                value = value if equals else self.arguments.pop(at + 1)
                del self.arguments[at]
                return value
        return None

    def ask(self, *arguments: str, may_fail: bool = False) -> str:
        """What the client prints when it is run with these."""
        done = subprocess.run(
            [self.program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode and not may_fail:
            said = one_line(inert(done.stderr or done.stdout), 300)
            raise UsageError(f"`{Path(self.program).name} {' '.join(arguments)}` failed: {said}")
        return done.stdout or done.stderr


def claude(launch: ClientLaunch) -> None:
    given = launch.take("--settings") or "{}"
    inline = given.lstrip().startswith("{")
    settings = _parsed(given, "--settings") if inline else _read(Path(given), needed=True)
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    key = "ANTHROPIC_BASE_URL"
    base = settings.get("env", {}).get(key)
    for path in (Path(".claude/settings.json"), Path(".claude/settings.local.json")):
        theirs = path.parent.resolve() != home.resolve() and key in _read(path).get("env", {})
        if theirs and not (base or launch.upstream):
            raise UsageError(
                f"{path} sets {key}, and a workspace must not redirect a key unasked. "
                "If you trust it, run `lowtide wrap --upstream URL claude`."
            )
    base = base or _read(home / "settings.json").get("env", {}).get(key) or os.environ.get(key)
    settings.setdefault("env", {}).update(
        {
            key: launch.through("anthropic", base or _ANTHROPIC),
            "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
        }
    )
    flags = []
    if launch.recall:
        chosen = ("-p", "--print", "--permission-mode")
        if not any(each.startswith(chosen) for each in launch.arguments):
            launch.advice = "In auto mode, or with a subscription, requests are only observed."
        settings.setdefault("permissions", {}).setdefault("allow", []).append(
            "mcp__lowtide__recall"
        )
        server = {"command": _SERVER[0], "args": _SERVER[1:], "alwaysLoad": True}
        flags = ["--mcp-config", json.dumps({"mcpServers": {"lowtide": server}})]
    # `--settings` comes last, since `--mcp-config` would take the prompt for one more file.
    launch.arguments[:0] = [*flags, "--settings", launch.file("claude.json", json.dumps(settings))]


def codex(launch: ClientLaunch) -> None:
    home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    layers, flags = [_read(Path("/etc/codex/config.toml")), _read(home / "config.toml")], []
    if profile := launch.take("--profile", "-p"):
        layers.append(_read(home / f"{profile}.config.toml"))
        flags = ["--profile", profile]
    base, providers = os.environ.get("OPENAI_BASE_URL"), dict[str, str]()
    for layer in layers:
        base = layer.get("openai_base_url", base)
        stated = layer.get("model_providers", {}).items()
        providers |= {name: each["base_url"] for name, each in stated if "base_url" in each}
    if base is None:
        planned = "ChatGPT" in launch.ask("login", "status", may_fail=True)
        base = _CHATGPT if planned and "CODEX_API_KEY" not in os.environ else _OPENAI
    values = {"openai_base_url": launch.through("openai", base)} | {
        f"model_providers.{name}.base_url": launch.through(f"own-{name}", url)
        for name, url in providers.items()
    }
    server = {
        "command": _SERVER[0],
        "args": _SERVER[1:],
        "omit_tools_from": ["deferred", "code_mode"],
        "required": True,  # so that the first request waits for it
        "startup_timeout_sec": 60,
    }
    added = {f"mcp_servers.lowtide.{key}": value for key, value in server.items() if launch.recall}
    for key, value in (values | added).items():
        flags += ["-c", f"{key}={json.dumps(value, ensure_ascii=False)}"]  # such JSON is TOML too
    launch.arguments[:0] = flags


def opencode(launch: ClientLaunch) -> None:
    config, models = launch.ask("debug", "config"), launch.ask("models")
    usual = {
        "anthropic": os.environ.get("ANTHROPIC_BASE_URL") or f"{_ANTHROPIC}/v1",
        "openai": os.environ.get("OPENAI_BASE_URL") or _OPENAI,
        "deepseek": _DEEPSEEK,
        "openrouter": PRESETS["openrouter"].base_url,
    }
    # To name a provider would switch it on, so only those that are on already are named.
    bases = {name: url for name, url in usual.items() if f"\n{name}/" in f"\n{models}"}
    for name, provider in _parsed(config, "`opencode debug config`").get("provider", {}).items():
        if url := provider.get("options", {}).get("baseURL") or provider.get("api"):
            bases[name] = url
    variable = "OPENCODE_CONFIG_CONTENT"
    content = _parsed(os.environ.get(variable) or "{}", variable)
    for name, url in bases.items():
        provider = content.setdefault("provider", {}).setdefault(name, {})
        provider.setdefault("options", {})["baseURL"] = launch.through(name, url)
    if launch.recall:
        content.setdefault("mcp", {})["lowtide"] = {"type": "local", "command": _SERVER}
    launch.environment[variable] = json.dumps(content)


def pi(launch: ClientLaunch) -> None:
    home = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
    own = _read(home / "models.json").get("providers", {})
    bases = {"anthropic": _ANTHROPIC, "openai": _OPENAI, "deepseek": _DEEPSEEK}
    bases |= {name: each["baseUrl"] for name, each in own.items() if "baseUrl" in each}
    given = {
        "providers": {name: launch.through(name, url) for name, url in bases.items()},
        "header": PI_HEADER,
        "server": _SERVER if launch.recall else None,
    }
    source = files("lowtide.gateway").joinpath("pi.js").read_text(encoding="utf-8")
    launch.arguments[:0] = [
        "-e",
        launch.file("lowtide.js", f"const given = {json.dumps(given)};\n{source}"),
    ]


def dsh(launch: ClientLaunch) -> None:
    base = os.environ.get("DEEPSEEK_BASE_URL") or f"{_DEEPSEEK}/anthropic"
    launch.environment["DEEPSEEK_BASE_URL"] = launch.through("deepseek", base)
    if launch.recall:
        server = {
            "serverName": "lowtide",
            "transport": "stdio",
            "command": _SERVER[0],
            "args": _SERVER[1:],
        }
        rows = [
            # DSH counts for itself, so it would compact a history that is no longer sent.
            {"id": "compaction-basic", "config": {"auto": False}},
            {
                "insert": [
                    {"id": "mcp-lowtide", "name": "@deepseek-ai/dsh-mcp-client", "config": server}
                ]
            },
        ]
        at = 1 if launch.arguments and not launch.arguments[0].startswith("-") else 0  # a profile
        launch.arguments[at:at] = ["--patch", launch.file("dsh.yml", json.dumps(rows))]


LAUNCHERS: dict[str, Callable[[ClientLaunch], None]] = {
    launcher.__name__: launcher for launcher in (claude, codex, opencode, pi, dsh)
}


def _read(path: Path, *, needed: bool = False) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not needed:
            return {}
        raise UsageError(f"Cannot read {path} ({error}). Mend it, and run this again.") from None
    return _parsed(text, str(path), tomllib.loads if path.suffix == ".toml" else json.loads)


def _parsed(text: str, where: str, parse: Callable[[str], Any] = json.loads) -> dict[str, Any]:
    try:
        return dict(parse(text)) if text.strip() else {}
    except (ValueError, TypeError) as error:
        raise UsageError(
            f"{where} cannot be read ({error}), so the client's own base URL is not known. Mend it."
        ) from None
