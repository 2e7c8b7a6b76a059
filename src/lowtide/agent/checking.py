"""Trying settings as a start would, without a request and without leaving anything behind."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lowtide.agent.opening import check_names, set_up_rows
from lowtide.config.errors import SettingsError
from lowtide.config.model import Model
from lowtide.config.paths import check_writable
from lowtide.config.sections import SpillLocal
from lowtide.config.settings import Settings
from lowtide.core.errors import UsageError
from lowtide.models import PROVIDERS
from lowtide.plugins import Host
from lowtide.plugins.permissions import Permissions
from lowtide.store.sessions import Sessions
from lowtide.store.spills import spill_root


async def check_settings(
    settings: Settings, workspace: Path, model_id: str | None = None
) -> list[str]:
    """Raise what is wrong, as a `SettingsError` where it has a place. Returns lesser warnings."""
    chosen = settings.find(model_id)
    for listed in (chosen, *settings.listed.values()):
        settings.budget(listed.model)
        if listed.model.provider in PROVIDERS and listed.model.base_url:
            try:
                await PROVIDERS[listed.model.provider](listed.model).aclose()
            except UsageError as error:
                place = listed.where.at(str(error.values.get("key", "")))
                raise SettingsError(place, str(error), error.code, **error.values) from None
    if (spill := settings.section(SpillLocal)) and spill.root:
        root = spill_root(settings.home, spill, workspace)
        check_writable(root, settings.where("spill-local").at("root"))
    async with trial_host(settings, chosen.model, workspace) as (_, failures):
        return [*settings.warnings, *failures, *filter(None, [chosen.problem])]


@asynccontextmanager
async def trial_host(
    settings: Settings, model: Model, workspace: Path
) -> AsyncIterator[tuple[Host, list[str]]]:
    """A host whose plugins are set up but not started, and what is said of any that failed.

    Only then is it known which tools, providers and summarizers there are.
    """
    with TemporaryDirectory() as home:
        session = Sessions(Path(home), workspace).create()
        host = Host(
            settings=settings,
            session=session,
            workspace=workspace,
            permissions=Permissions(session, "read-only", None),
            model=model,
        )
        host.providers.update(PROVIDERS)
        try:
            failures = set_up_rows(host)
            check_names(host)
            yield host, failures
        finally:
            await host.fire("close")
            session.close()
