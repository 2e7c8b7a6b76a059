"""Where credentials usually lie under the user's home folder."""

import os
from collections.abc import Mapping
from functools import cache
from itertools import chain
from pathlib import Path

_USUAL = """
    .ssh .gnupg .password-store .netrc .git-credentials .config/git/credentials
    .aws .azure .config/gcloud .boto .s3cfg .oci .aliyun .ossutilconfig .tccli .config/doctl
    .config/rclone .kube .docker/config.json .config/containers/auth.json .vault-token
    .terraform.d/credentials.tfrc.json .config/gh .config/hub .config/glab-cli .config/op
    .npmrc .pypirc .config/pypoetry/auth.toml .local/share/uv/credentials .gem/credentials
    .cargo/credentials .cargo/credentials.toml .config/composer/auth.json .pgpass .my.cnf
    .cache/huggingface/token .cache/huggingface/stored_tokens .kaggle
    .claude/.credentials.json .claude.json .codex/auth.json .gemini/oauth_creds.json
    .local/share/opencode/auth.json .pi/agent/auth.json .config/github-copilot
    .claude/settings.json .codex/config.toml .qwen/oauth_creds.json .qwen/settings.json
    .terraformrc .pulumi/credentials.json .databrickscfg .config/sops/age .config/stripe .fly
    .wrangler/config .config/.wrangler/config .config/netlify .local/share/com.vercel.cli
    .bash_history .zsh_history .local/share/fish/fish_history .python_history .node_repl_history
    .psql_history .mysql_history .rediscli_history .mylogin.cnf
    .local/share/keyrings .mozilla .config/google-chrome .config/chromium Library/Keychains
"""
# Programs need these, so they stay readable, and the secrets in them are masked.
_SETTINGS = """
    .bashrc .bash_profile .profile .zshrc .zshenv .zprofile .env .gitconfig .npmrc .yarnrc.yml
    .pip/pip.conf .config/pip/pip.conf .config/uv/uv.toml .condarc .gradle/gradle.properties
"""
_NAMED_BY = (
    "AWS_SHARED_CREDENTIALS_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "NETRC",
)


def user_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or os.path.expanduser("~"))  # noqa: PTH111 - never raises


def credential_paths(environment: Mapping[str, str]) -> list[str]:
    """Those that exist now."""
    paths = _usual_paths(str(user_home(environment)), environment.get("XDG_CONFIG_HOME"))
    named = (environment.get(variable, "").split(os.pathsep) for variable in _NAMED_BY)
    whole = (path for path in chain(paths, *named) if path.startswith("/"))
    return [path for path in whole if os.access(path, os.F_OK)]


def settings_with_secrets(environment: Mapping[str, str]) -> list[Path]:
    return [user_home(environment) / name for name in _SETTINGS.split()]


@cache
def _usual_paths(home: str, configuration: str | None) -> list[str]:
    paths = [f"{home}/{name}" for name in _USUAL.split()]
    if configuration:
        inner = (name for name in _USUAL.split() if name.startswith(".config/"))
        paths += [configuration + name.removeprefix(".config") for name in inner]
    return paths
