"""From a model as a file lists it, or just its name, to a model that can be called."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, structs

from lowtide.config import document
from lowtide.config.catalog import HOUR, KNOWN, hour_long, known
from lowtide.config.errors import Place, SettingsError, convert
from lowtide.config.model import Model, ModelConfig, Source
from lowtide.config.presets import APIS, PRESETS, USUAL_HOSTS, Preset, preset_at, presets_for
from lowtide.core.errors import UsageError


class Listed(Struct):
    """A model, and what stands in the way of calling it."""

    model: Model
    where: Place
    written: dict[str, Any]  # its `config` as the file has it, variables unread
    error: UsageError | None = None

    @property
    def problem(self) -> str | None:
        return str(self.error) if self.error else None


def resolve(entry: document.ModelEntry, where: Place, environment: Mapping[str, str]) -> Listed:
    written, unset = entry.config or {}, list[str]()
    stated = convert(document.expand(written, environment, unset), ModelConfig, where)
    model = _addressed(entry, stated, environment)
    preset, error = preset_at(model.base_url), None
    if model.base_url:
        _check_url(model.base_url, where)
    elif model.provider in APIS:
        problem = f"{where}: `{model.name}` is not a known model. Give it a baseURL."
        error = UsageError(problem, code="no-address", name=model.name)
    key = stated.api_key
    source = next(iter(document.variables_in(written.get("apiKey"))), f"apiKey in {where}")
    # A host's own key goes to that host alone, never to a gateway that lists none.
    if "apiKey" not in written and preset and preset.key_variable:
        key, source = environment.get(preset.key_variable), preset.key_variable
        if not (key or stated.headers):
            problem = f"No key for {entry.id}. Set {source}, or give the model an apiKey."
            error = UsageError(problem, code="no-key", model=entry.id, variable=source)
    if unset:
        problem = f"{where}: the variable {unset[0]} is not set. Export it, or write the value."
        error = UsageError(problem, code="unset-variable", variable=unset[0])
    config = structs.replace(stated, api_key=key and key.strip())
    model = structs.replace(model, config=config, key_source=source)
    if preset is None or not preset.local:
        model = _with_what_we_know(model)
    return Listed(model, where, written, error)


def filled(model: Model, facts: ModelConfig, source: Source) -> Model:
    """`model` with each figure that it lacks taken from `facts`."""
    config = model.config
    if facts.prices and not config.prices:
        an_hour = "claude" in model.name.lower() and (config.cache_ttl_seconds or 0) >= HOUR
        config = structs.replace(
            config, prices=hour_long(facts.prices) if an_hour else facts.prices
        )
        model = structs.replace(model, priced_by=source)
    if facts.context_window and not config.context_window:
        model = structs.replace(model, sized_by=source)
        # An output limit suits only the window that it came with.
        output = config.max_output_tokens or facts.max_output_tokens
        config = structs.replace(
            config, context_window=facts.context_window, max_output_tokens=output
        )
    config = structs.replace(
        config,
        cache_ttl_seconds=config.cache_ttl_seconds or facts.cache_ttl_seconds,
        images=facts.images if config.images is None else config.images,
    )
    return structs.replace(model, config=config)


def unlisted(name: str, environment: Mapping[str, str]) -> Listed | None:
    """A model that no file lists, if its name tells where it is."""
    listed = resolve(document.ModelEntry(name), Place("", model=name), environment)
    return listed if listed.model.base_url else None


def by_key(environment: Mapping[str, str], settings_file: str) -> Listed:
    """The default for a user who lists no model: that of the first host whose key is set."""
    name = next(iter(keyed(environment)), "deepseek-flash")
    listed = resolve(document.ModelEntry(name), Place("", model=name), environment)
    if listed.error:
        listed.error = UsageError(
            "No API key. Run `lowtide setup`, set a key such as DEEPSEEK_API_KEY, "
            f"ANTHROPIC_API_KEY or OPENAI_API_KEY, or list a model in {settings_file}. "
            "`lowtide demo` needs none.",
            code="no-model-yet",
        )
    return listed


def keyed(environment: Mapping[str, str]) -> list[str]:
    """The ids of the models that the keys in the environment open, each host's default first."""
    ids, seen = [], set()
    for preset in PRESETS.values():
        variable = preset.key_variable
        if preset.model and variable and environment.get(variable) and variable not in seen:
            seen.add(variable)
            by_name = _host_of(preset.model, environment) == (preset, preset.model)
            ids.append(preset.model if by_name else f"{preset.id}/{preset.model}")
            ids += [name for name, facts in KNOWN.items() if facts.preset is preset]
    return [*dict.fromkeys(ids)]


def _addressed(
    entry: document.ModelEntry, stated: ModelConfig, environment: Mapping[str, str]
) -> Model:
    """Where the model is, what it is called there, and how to speak to it."""
    name, provider, url = stated.model or entry.id, entry.provider, stated.base_url or ""
    if url:
        provider = provider or (KNOWN[name].preset.provider if name in KNOWN else None)
    elif provider is None or provider in APIS:
        preset, short = _host_of(name, environment)
        # No host serves both Anthropic's API and OpenAI's at one address.
        if preset and (provider is None or (provider == "anthropic") == (preset.id == "anthropic")):
            name, provider, url = short, provider or preset.provider, preset.base_url
        elif provider in USUAL_HOSTS:
            url = USUAL_HOSTS[provider].base_url
    return Model(
        id=entry.id,
        provider=provider or "openai-compatible",
        name=name,
        base_url=url.rstrip("/"),
        config=stated,
        priced_by="settings" if stated.prices else None,
        sized_by="settings" if stated.context_window else None,
    )


def _host_of(name: str, environment: Mapping[str, str]) -> tuple[Preset | None, str]:
    """The host that a name points to, and the model's name there."""
    host, slash, rest = name.partition("/")
    if not slash:
        presets = presets_for(name)
        opened = (each for each in presets if environment.get(each.key_variable or ""))
        return next(opened, presets[0] if presets else None), name
    return PRESETS.get(host), rest


def _with_what_we_know(model: Model) -> Model:
    if facts := known(model.name):
        model = filled(model, facts.config, "catalog")
    traits = model.traits
    family = ModelConfig(cache_ttl_seconds=traits.cache_ttl, images=traits.images)
    return filled(model, family, "catalog")


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _check_url(url: str, where: Place) -> None:
    if is_http_url(url):
        return
    problem = "this is not a URL. Write it like https://host/v1."
    raise SettingsError(where.at("baseURL"), problem, "not-a-url")
