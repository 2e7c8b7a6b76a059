"""Caches of the project's own for sandboxed commands.

Package managers must write to a cache, and run what they find there. A command that could write to
the user's real one could change what runs in every other project.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lowtide.store.files import make_private
from lowtide.tools.credentials import user_home
from lowtide.tools.files import folder_of

# Most programs follow the first. The others do not, or not on macOS, or the user may have set them.
_FOLDERS = {
    "XDG_CACHE_HOME": "xdg",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "POETRY_CACHE_DIR": "poetry",
    "npm_config_cache": "npm",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "pnpm_config_store_dir": "pnpm",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go-modules",
    "CARGO_HOME": "cargo",
    "CCACHE_DIR": "ccache",
    "COMPOSER_CACHE_DIR": "composer",
}
# Browsers and models that the user has installed are still found, and stay read-only.
_INSTALLED = ("ms-playwright", "puppeteer", "Cypress", "huggingface", "modelscope", "torch")


def prepare(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Make the caches in `folder`, and return the variables that lead to them."""
    home = user_home(environment)
    real = Path(environment.get("XDG_CACHE_HOME") or home / ".cache")
    cargo = Path(environment.get("CARGO_HOME") or home / ".cargo")
    links = {
        "xdg": [real / name for name in _INSTALLED],
        "cargo": [cargo / name for name in ("bin", "config", "config.toml")],
        "poetry": [real / "pypoetry/virtualenvs"],
    }
    with suppress(OSError):
        make_private(folder)
    for name, targets in links.items():
        for target in filter(os.path.exists, targets):
            with suppress(OSError), folder_of(f"{folder}/{name}/", make=True) as inner:
                os.symlink(target, target.name, dir_fd=inner)
    variables = {name: str(folder / inner) for name, inner in _FOLDERS.items()}
    if "NPM_CONFIG_CACHE" in environment:  # npm reads either spelling
        variables["NPM_CONFIG_CACHE"] = variables["npm_config_cache"]
    return variables | {"UV_LINK_MODE": "copy"}  # a hard link cannot cross two mounts
