"""From a model as a file lists it, or just its name, to a model that can be called."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, structs

from lowtide.config import document
from lowtide.config.catalog import DEFAULT_MODELS, HOUR, PROVIDER_DEFAULTS, hour_long, known
from lowtide.config.model import Model, ModelConfig
from lowtide.config.presets import KEY_VARIABLES
from lowtide.core.errors import UsageError


class Listed(Struct):
    """A model, and what stands in the way of calling it."""

    model: Model
    where: str
    written: dict[str, Any]
    problem: str | None = None


def resolve(entry: document.ModelEntry, where: str, environment: Mapping[str, str]) -> Listed:
    written, unset = entry.config or {}, list[str]()
    stated = document.convert(document.expand(written, environment, unset), ModelConfig, where)
    name = stated.model or entry.id
    facts = known(name)
    provider = entry.provider or (facts.provider if facts else "openai-compatible")
    url, variable = PROVIDER_DEFAULTS.get(provider, ("", ""))
    config = stated
    if facts:
        if (facts.provider == "anthropic") == (provider == "anthropic"):
            url, variable = facts.config.base_url or url, facts.key_variable
        blank = ModelConfig()
        unstated = [f for f in blank.__struct_fields__ if getattr(stated, f) == getattr(blank, f)]
        config = structs.replace(stated, **{f: getattr(facts.config, f) for f in unstated})
        if stated.context_window and not stated.max_output_tokens:
            config = structs.replace(config, max_output_tokens=None)
        an_hour = facts.provider == "anthropic" and (stated.cache_ttl_seconds or 0) >= HOUR
        if an_hour and config.prices and not stated.prices:
            config = structs.replace(config, prices=hour_long(config.prices))
    elif provider == "openai-compatible" and "deepseek" not in name:
        url = ""  # a replay can still price it
    base_url = (stated.base_url or url).rstrip("/")
    host = _host(base_url, where) if base_url else None
    source = next(iter(document.variables_in(written.get("apiKey"))), f"apiKey in {where}")
    problem = None
    if not base_url and provider in PROVIDER_DEFAULTS:
        problem = f"{where}: `{name}` is not a known model. Give it a baseURL."
    # A provider's own key goes to that provider alone, never to a gateway that lists none.
    if "apiKey" not in written and host and host == urlsplit(url).hostname:
        source, config = variable, structs.replace(config, api_key=environment.get(variable))
        if not config.api_key:
            problem = f"No key for {entry.id}. Set {variable}, or give the model an apiKey."
    if config.api_key:
        config = structs.replace(config, api_key=config.api_key.strip())
    if unset:
        problem = f"{where}: the variable {unset[0]} is not set. Export it, or write the value."
    return Listed(
        Model(entry.id, provider, name, base_url, config, source), where, written, problem
    )


def unlisted(name: str, environment: Mapping[str, str]) -> Listed:
    return resolve(document.ModelEntry(name), f"model {name}", environment)


def by_key(environment: Mapping[str, str], settings_file: str) -> Listed:
    """The default for a user who lists no model: the first one whose key is set."""
    candidates = [unlisted(name, environment) for name in DEFAULT_MODELS]
    problem = (
        f"No API key. Set one of {', '.join(KEY_VARIABLES)}, or list a model in {settings_file}. "
        "`lowtide demo` needs neither."
    )
    fallback = structs.replace(candidates[0], problem=problem)
    return next((listed for listed in candidates if not listed.problem), fallback)


def _host(url: str, where: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise UsageError(f"{where}: baseURL is not a URL. Write it like https://host/v1.")
