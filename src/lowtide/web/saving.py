"""Writing the settings file, once a start with it has been tried."""

from collections.abc import Callable
from typing import Any

from lowtide.agent.checking import check_settings
from lowtide.config.settings import Settings
from lowtide.core.errors import UsageError
from lowtide.store.files import replacing
from lowtide.web import forms
from lowtide.web.hub import Hub


async def save(
    hub: Hub, edited: tuple[Any, str], overridden: Callable[[Settings], tuple[str, object] | None]
) -> list[str]:
    """Save what `config.edit` gave, and return the warnings that are new with it.

    `overridden` names what another file would keep from taking effect, and that file.
    """
    (data, text), path = edited, forms.target(hub.settings)
    trial = hub.settings.with_unsaved(path, data)
    chosen = hub.options.model if hub.options.model in trial.usable() else None
    warnings = await check_settings(trial, hub.workspace, chosen)
    if lost := overridden(trial):
        name, file = lost
        message = f"{name} is set by {file}, which wins. Change it there."
        raise UsageError(message, code="overridden", name=name, file=file)
    known = {*hub.settings.warnings, trial.find(chosen).problem}
    with replacing(path.resolve(), durable=True) as opened:  # a symbolic link stays one
        opened.write(text.encode())
    hub.reload()
    return [hub.redactor.text(warning) for warning in warnings if warning not in known]
