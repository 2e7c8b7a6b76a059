"""Optional parts, and the command that brings a missing one."""

import sys
from importlib.util import find_spec
from pathlib import Path

from lowtide.core.errors import UsageError

_MODULES = {
    "mcp": "mcp",
    "acp": "acp",
    "pydantic-ai": "pydantic_ai",
    "langchain": "langchain",
    "postgres": "asyncpg",
}


def require_extra(extra: str, purpose: str) -> None:
    """Imports nothing if the extra is there."""
    if find_spec(_MODULES[extra]) is None:
        raise UsageError(missing_extra(extra, purpose))


def missing_extra(extra: str, purpose: str) -> str:
    return f"{purpose} needs lowtide's `{extra}` extra. Run: {_command(extra)}"


def _command(extra: str) -> str:
    """Names the source that lowtide came from: on PyPI, the bare name is not ours."""
    import shlex

    # A tool's environment is made anew, and would lose the extras that it has.
    extras = [name for name, module in _MODULES.items() if name == extra or find_spec(module)]
    if Path(sys.prefix, "uv-receipt.toml").exists():
        installer = ["uv", "tool", "install", "--force"]
    elif Path(sys.prefix, "pipx_metadata.json").exists():
        installer = ["pipx", "install", "--force"]
    elif find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:
        installer = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*installer, f"lowtide[{','.join(extras)}] @ {_source()}"])


def _source() -> str:
    import json
    from importlib.metadata import distribution

    origin = json.loads(distribution("lowtide").read_text("direct_url.json") or "{}")
    url: str = origin.get("url", "file:///PATH/TO/lowtide")
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return url
