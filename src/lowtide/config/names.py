"""Settings that name something else: a tool, a provider, a summarizer or a model."""

from collections.abc import Iterable, Iterator, Sequence

from lowtide.config.builtin import READ_ONLY_TOOLS
from lowtide.config.errors import Place, SettingsError, unknown_name
from lowtide.config.presets import PRESETS
from lowtide.config.resolution import Listed
from lowtide.config.rows import Row
from lowtide.context.settings import Compaction, Micro


def check_rows(
    rows: Iterable[Row], read_only_tools: Sequence[str], summarizers: Sequence[str] | None
) -> None:
    for row in (row for row in rows if row.enabled):
        if isinstance(row.settings, Micro):
            for name in row.settings.clearable_tools:
                _check_clearable(row.place.at("clearableTools"), name, read_only_tools)
        elif isinstance(row.settings, Compaction) and summarizers is not None:
            name, known = row.settings.summarizer, ["model", "none", *summarizers]
            if name not in known:
                raise unknown_name(row.place.at("summarizer"), "summarizer", name, known)


def check_provider(listed: Listed, providers: Sequence[str]) -> None:
    name, place = listed.model.provider, listed.where.at("provider")
    if name in providers:
        return
    if name in PRESETS:
        problem = f"`{name}` is a host. Remove it, and write the id as `{name}/MODEL`."
        raise SettingsError(place, problem, "host-as-provider", name=name)
    raise unknown_name(place, "provider", name, providers)


def models_named(rows: Iterable[Row]) -> Iterator[tuple[Place, str | None]]:
    for row in (row for row in rows if row.enabled):
        if isinstance(row.settings, Compaction):
            yield row.place.at("summarizationModel"), row.settings.summarization_model
            policies = row.settings.model_policies
            for policy in policies.values() if isinstance(policies, dict) else policies:
                yield row.place.at("modelPolicies"), policy.summarization_model
        elif row.id == "tool-subagent":
            yield row.place.at("model"), getattr(row.settings, "model", None)


def _check_clearable(place: Place, name: str, read_only_tools: Sequence[str]) -> None:
    if name not in (*READ_ONLY_TOOLS, *read_only_tools):
        remedy = "Make each name an item of its own" if "," in name else "Remove it"
        raise SettingsError(
            place,
            f"`{name}` is not a read-only tool, so repeating a call would not bring its result "
            f"back. {remedy}; these may be cleared: {', '.join(read_only_tools)}.",
            "not-read-only",
            name=name,
            choices=list(read_only_tools),
        )
