"""Setting up a model, with no interface: describe it, list what its host has, try it, save it."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, structs

from lowtide import models
from lowtide.agent.options import Options
from lowtide.config import document, edit, resolution
from lowtide.config.errors import Place
from lowtide.config.model import Model
from lowtide.config.presets import Api, Preset
from lowtide.config.settings import Settings, settings_file
from lowtide.core.errors import StorageError
from lowtide.models.lookup import looked_up
from lowtide.store.files import replacing


class Candidate(Struct, kw_only=True, frozen=True):
    """A model that the user is setting up. It is on a `preset` host, or else at `base_url`."""

    preset: Preset | None = None
    base_url: str = ""
    provider: Api = "openai-compatible"
    key: str = ""  # written into the settings
    key_variable: str = ""  # read at each start instead
    name: str = ""
    window: int | None = None  # for a server that does not tell it

    def entry(self) -> document.ModelEntry:
        """As the settings list it."""
        config: dict[str, Any] = {}
        if self.key:
            config["apiKey"] = self.key
        elif self.key_variable:
            config["apiKey"] = f"${{{self.key_variable}}}"
        if self.window:
            config["contextWindow"] = self.window
        if self.preset:
            return document.ModelEntry(id=f"{self.preset.id}/{self.name}", config=config)
        config = {"baseURL": self.base_url, **config}
        return document.ModelEntry(id=self.name, provider=self.provider, config=config)


def is_needed(options: Options) -> bool:
    """Whether there is no model at all to start with."""
    return not (options.model or options.settings().usable())


async def model_names(candidate: Candidate, settings: Settings) -> list[str]:
    """What its host offers. It needs no `name` yet."""
    provider = models.connect(_resolved(candidate, settings))
    try:
        return await provider.names()
    finally:
        await provider.aclose()


async def tried(candidate: Candidate, settings: Settings) -> Model:
    """Make one small request, and return the model with its window and prices.

    An error with the code `no-window` means that the user has to state `window`.
    """
    provider = models.connect(model := _resolved(candidate, settings))
    try:
        await provider.greet()
        model = await looked_up(model, provider, settings.home)
    finally:
        await provider.aclose()
    settings.budget(model)
    return model


def save(candidate: Candidate, options: Options) -> tuple[str, Path]:
    """Make it the default model. Return its id, and the file, which only its owner can read."""
    settings = options.settings()
    entry, path = (
        _beside_others(candidate, settings),
        settings_file(settings.home, settings.profile),
    )
    data, text = edit.with_model(
        path, entry.id, provider=entry.provider, config=entry.config, default=True
    )
    settings.with_unsaved(path, data)  # which refuses what would not load
    try:
        with replacing(path.resolve(), durable=True) as file:  # a symbolic link stays one
            file.write(text.encode())
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror}. Mend that, or set LOWTIDE_HOME to a folder "
            "that you can write.",
            code="unwritable",
            path=path,
            reason=error.strerror,
        ) from error
    return entry.id, path


def _beside_others(candidate: Candidate, settings: Settings) -> document.ModelEntry:
    """A listed model of that id keeps its other settings, or if it is elsewhere, its id."""
    entry = candidate.entry()
    config, listed = entry.config or {}, settings.listed.get(entry.id)
    if listed is None:
        return entry
    model = _resolved(candidate, settings)
    if (listed.model.base_url, listed.model.name) == (model.base_url, model.name):
        kept = {key: value for key, value in listed.written.items() if key != "apiKey"}
        return structs.replace(entry, config=kept | config)
    place = urlsplit(model.base_url).netloc.rpartition("@")[2]
    return structs.replace(entry, id=f"{entry.id}@{place}", config=config | {"model": entry.id})


def _resolved(candidate: Candidate, settings: Settings) -> Model:
    listed = resolution.resolve(candidate.entry(), Place("the new model"), settings.environment)
    if listed.error:
        raise listed.error
    source = "your answer" if candidate.key else listed.model.key_source  # as errors name it
    return structs.replace(listed.model, key_source=source)
