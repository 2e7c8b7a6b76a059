"""The effective settings: defaults, then the home file, the profile and each patch."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lowtide.config import document, names, resolution
from lowtide.config.builtin import BUILTINS, READ_ONLY_TOOLS
from lowtide.config.catalog import KNOWN
from lowtide.config.discovery import is_plugin
from lowtide.config.document import RowEntry, SettingsFile
from lowtide.config.errors import Place, SettingsError, convert, suggest
from lowtide.config.model import Model, default_output
from lowtide.config.paths import check_homes, check_writable
from lowtide.config.presets import APIS, KEY_VARIABLES, PRESETS
from lowtide.config.rows import UNLOADED, NoSettings, Row, builtin_id, row_type
from lowtide.config.secrets import is_secret, secrets_in
from lowtide.config.sections import SpillLocal
from lowtide.context.budget import Budget, budget_for
from lowtide.context.settings import (
    Compaction,
    ContextSettings,
    Micro,
    Planner,
    Pruner,
    SpillPolicy,
)
from lowtide.core.errors import UsageError

S = TypeVar("S", bound=msgspec.Struct)
Patch = str | Path | Mapping[str, Any] | Sequence[Mapping[str, Any]]  # a file, or its content


def default_home() -> Path:
    if home := os.environ.get("LOWTIDE_HOME"):
        return Path(home).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("lowtide")


def settings_file(home: Path, profile: str | None = None) -> Path:
    if profile is None:
        return home / "config.yml"
    if not re.fullmatch(r"\w[\w.-]*", profile):
        raise UsageError(f"{profile!r} cannot name a profile. Use letters, digits, `-` and `_`.")
    return home / "profiles" / f"{profile}.yml"


class Settings:
    """Nothing is read from the workspace: a cloned repository must not redirect a key."""

    def __init__(
        self,
        profile: str | None = None,
        patches: Sequence[Patch] = (),
        *,
        home: Path | None = None,
        environment: Mapping[str, str] = os.environ,
        extended: bool = False,
        unsaved: Mapping[Path, Any] = {},
    ) -> None:
        """`extended` says that code will add tools or providers that no row names.

        `unsaved` maps a file to content that stands in for it.
        """
        self.home, self.profile, self.environment = home or default_home(), profile, environment
        self.patches, self.extended = patches, extended
        self.files: list[Path] = []
        self.rows: dict[str, Row] = {}
        self.listed: dict[str, resolution.Listed] = {}  # the default comes first
        self.warnings: list[str] = []
        self.secrets = secrets_in({name: environment.get(name) for name in KEY_VARIABLES})
        self._aliases: dict[str, str] = {}
        for name in BUILTINS:
            if kind := row_type(name, self.home):
                self.rows[name] = Row(name, kind, kind.settings())
        for layer in self._layers(unsaved):
            if isinstance(layer, str | Path):
                self.files.append(path := Path(layer).expanduser().absolute())
                if path in unsaved:
                    self._apply(document.parse(unsaved[path], str(layer)), str(layer), path)
                else:
                    self._apply(document.read(path), str(layer), path)
            else:
                self._apply(document.parse(layer, "settings"), "settings", None)
        self._load_plugins()
        self._check()

    def with_unsaved(self, path: Path, content: Any) -> "Settings":
        """The settings as they would be with `content` in that file."""
        return Settings(
            self.profile,
            self.patches,
            home=self.home,
            environment=self.environment,
            extended=self.extended,
            unsaved={path.absolute(): content},
        )

    def section(self, kind: type[S]) -> S | None:
        """The settings of the row that has this class, or None if that row is off."""
        rows = (row.settings for row in self.rows.values() if row.enabled)
        return next((settings for settings in rows if type(settings) is kind), None)

    def find(self, model_id: str | None = None) -> resolution.Listed:
        """A model, whether or not it can be called."""
        if model_id is None:
            default = next(iter(self.listed.values()), None)
            return default or resolution.by_key(self.environment, str(settings_file(self.home)))
        if model_id in self.listed:
            return self.listed[model_id]
        if unlisted := resolution.unlisted(model_id, self.environment):
            return unlisted
        advice = suggest(model_id, [*self.listed, *KNOWN])
        raise UsageError(
            f"No model has the id `{model_id}`. {advice} HOST/MODEL names any model at "
            f"{', '.join(PRESETS)}.",
            code="no-model",
            name=model_id,
        )

    def model(self, model_id: str | None = None) -> Model:
        """A model that is to be called."""
        listed = self.find(model_id)
        if listed.error:
            self.budget(listed.model)  # a wrong file is named before a missing key
            raise listed.error
        return listed.model

    def priced(self, model_id: str | None = None) -> Model:
        """A model with what can be known of it without asking its server."""
        from lowtide.config.price_list import with_list_prices

        return with_list_prices(self.find(model_id).model, self.home)

    def usable(self) -> list[str]:
        """The ids of the listed models, and of the known ones whose key is set."""
        return [*dict.fromkeys([*self.listed, *resolution.keyed(self.environment)])]

    def context(self, model: Model | None = None) -> ContextSettings:
        compaction = self.section(Compaction)
        if compaction and model:
            compaction = compaction.for_model(model.id, model.name)
        return ContextSettings(
            self.section(SpillPolicy),
            self.section(Pruner),
            self.section(Micro),
            compaction,
            self.section(Planner),
        )

    def budget(self, model: Model, window: int | None = None) -> Budget | None:
        """None if the window is neither given nor known: the server will be asked for it."""
        window = window or model.config.context_window
        if window is None:
            return None
        output = model.config.max_output_tokens or default_output(window)
        try:
            return budget_for(window, output, self.context(model))
        except UsageError as error:
            problem = str(error)
            if error.code == "output-fills-window":
                place = self.find(model.id).where.at("maxOutputTokens")
            elif error.code == "reserved-fills-window":
                place = self.where("compaction-micro").at("reservedTokens")
            else:
                place = self.where("compaction-basic").at(str(error.values.get("key", "")))
                problem = f"with model {model.id}, {problem}"
            raise SettingsError(place, problem, error.code, **error.values) from None

    def where(self, row_id: str) -> Place:
        return self.rows[row_id].place

    def _layers(self, unsaved: Mapping[Path, Any]) -> list[Patch]:
        def exists(path: Path) -> bool:
            return path.absolute() in unsaved or path.exists()

        layers: list[Patch] = [base] if exists(base := settings_file(self.home)) else []
        if self.profile is not None:
            layers.append(path := settings_file(self.home, self.profile))
            if not exists(path):
                raise UsageError(f"There is no profile `{self.profile}`. Create {path}.")
        return [*layers, *self.patches]

    def _apply(self, layer: SettingsFile, where: str, source: Path | None) -> None:
        listed: dict[str, resolution.Listed] = {}
        for model in layer.models or ():
            if model.id in listed:
                raise UsageError(
                    f"{where}: the model `{model.id}` is listed twice. Rename one.",
                    code="listed-twice",
                    file=where,
                    name=model.id,
                )
            place = Place(where, model=model.id)
            listed[model.id] = resolution.resolve(model, place, self.environment)
            self._note_secrets(model.config, msgspec.to_builtins(listed[model.id].model.config))
        self.listed = listed | {key: old for key, old in self.listed.items() if key not in listed}
        entries = list(layer.plugins or ())
        if layer.mcp_servers is not None:
            entries.append(RowEntry("mcp", config={"mcpServers": layer.mcp_servers}))
        seen = set()
        for entry in entries:
            row_id = self._identify(entry, where)
            if row_id in seen:
                raise UsageError(
                    f"{where}: the row `{row_id}` is listed twice. Merge the two.",
                    code="listed-twice",
                    file=where,
                    name=row_id,
                )
            seen.add(row_id)
            self._merge(row_id, entry, where, source)

    def _identify(self, entry: RowEntry, where: str) -> str:
        given = entry.name or entry.id
        if not given:
            raise UsageError(f"{where}: a row has neither `id` nor `name`. Give it one.")
        row_id = builtin_id(given) or self._aliases.get(given, given)
        if entry.id:
            if builtin_id(entry.id) not in (None, row_id):
                raise UsageError(f"{where}: `{given}` is not the row `{entry.id}`. Remove one key.")
            self._aliases[entry.id] = row_id
        return row_id

    def _merge(self, row_id: str, entry: RowEntry, where: str, source: Path | None) -> None:
        row = self.rows.get(row_id) or self._new_row(row_id, where)
        if not isinstance(entry.config, msgspec.UnsetType):
            row.written = entry.config or {}
        if entry.disabled is not None:
            row.enabled = not entry.disabled
        row.source, self.rows[row_id] = source, row
        self._configure(row, where)

    def _new_row(self, name: str, where: str) -> Row:
        kind = row_type(name, self.home) if name in BUILTINS else None
        if kind is None and not is_plugin(name, self.home):
            advice = suggest(name.rpartition("/")[2].removeprefix("dsh-"), BUILTINS)
            raise UsageError(
                f"{where}: unknown row `{name}`. {advice} A plugin needs `lowtide plugin add`.",
                code="unknown-row",
                file=where,
                name=name,
            )
        return Row(name, kind or UNLOADED, NoSettings())

    def _configure(self, row: Row, where: str) -> None:
        unset: list[str] = []
        written, left_out = row.written, list[str]()
        if row.id == "mcp" and written:
            from lowtide.config.mcp_entries import in_our_words

            written, left_out = in_our_words(written, self.environment)
        values = document.expand(written, self.environment, unset)
        # A server that is left out may hold a key too.
        self._note_secrets(
            row.written, [values, document.expand(row.written, self.environment, [])]
        )
        if row.type is not UNLOADED:
            place = Place(where, row=row.id)
            self.warnings += [f"{place}: {warning}" for warning in left_out]
            self.warnings += [
                f"{place}: {name} is not set, so its key is left out." for name in unset
            ]
            row.settings = convert(values, row.type.settings, place)
            if row.id in BUILTINS:
                check_homes(values, place)

    def _load_plugins(self) -> None:
        for row in [row for row in self.rows.values() if row.enabled and row.type is UNLOADED]:
            try:
                row.type = row_type(row.id, self.home) or UNLOADED
                msgspec.json.schema(row.type.settings)  # refuses types that a file cannot hold
            except Exception as error:  # a plugin is other people's code, and may raise anything
                self.warnings.append(f"The plugin `{row.id}` is broken and was left out: {error!r}")
                del self.rows[row.id]
            else:
                self._configure(row, str(row.source or "settings"))

    def _note_secrets(self, written: object, values: object) -> None:
        variables = filter(is_secret, document.variables_in(written))
        self.secrets |= secrets_in(
            [values, {name: self.environment.get(name) for name in variables}]
        )

    def _check(self) -> None:
        """What only shows once the layers are together."""
        # A plugin may bring names of its own, which the agent checks once it is set up.
        has_plugin = any(key not in BUILTINS for key in self.rows)
        if not (self.extended or has_plugin or self.rows["mcp"].written):
            self.check_names(READ_ONLY_TOOLS, APIS, summarizers=())
        for place, model_id in names.models_named(self.rows.values()):
            try:
                if model_id:
                    self.find(model_id)
            except UsageError as error:
                raise SettingsError(place, str(error), error.code, **error.values) from None
        if (spill := self.section(SpillLocal)) and spill.root and spill.root[0] in "/~":
            try:
                check_writable(Path(spill.root).expanduser(), self.where("spill-local").at("root"))
            except SettingsError as error:  # a session can do without, as on a full disk
                self.warnings.append(f"{error} Until then, large results are not stored.")

    def check_names(
        self,
        read_only_tools: Sequence[str],
        providers: Sequence[str],
        summarizers: Sequence[str] | None = None,
    ) -> None:
        """What may be named. `summarizers` is None if the caller checks that name itself."""
        names.check_rows(self.rows.values(), read_only_tools, summarizers)
        for listed in self.listed.values():
            names.check_provider(listed, providers)
