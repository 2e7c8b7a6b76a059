"""The plugins page: every row, and saving changes to rows."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from lowtide.agent.checking import check_settings
from lowtide.config import edit
from lowtide.config.builtin import BUILTINS
from lowtide.core.errors import UsageError
from lowtide.store.files import replacing
from lowtide.web import forms
from lowtide.web.render import body, fragment, hub_of, macros_of, page


async def show(request: Request) -> Response:
    hub = hub_of(request)
    hub.reload()
    groups: dict[str, list[forms.Form]] = {"engine": [], "tools": [], "added": []}
    warnings = [hub.redactor.text(warning) for warning in hub.settings.warnings]
    for row_id in dict.fromkeys([*BUILTINS, *hub.settings.rows]):
        try:
            form = forms.form(hub.settings, row_id)
        except UsageError as error:
            warnings.append(str(error))
            continue
        group = "tools" if form.row.type.setup else "engine"
        groups[group if row_id in BUILTINS else "added"].append(form)
    target = forms.target(hub.settings)
    return page(request, "plugins.html", groups=groups, target=target, warnings=warnings)


async def save(request: Request) -> Response:
    """Nothing is written unless the settings would load with it, and it would take effect."""
    hub, submitted = hub_of(request), await body(request, forms.Submitted)
    hub.reload()
    changes, path = forms.changes(hub.settings, submitted), forms.target(hub.settings)
    if changes:
        data, text = edit.with_rows(path, changes)
        trial = hub.settings.with_unsaved(path, data)
        await check_settings(trial, hub.workspace, hub.options.model)
        for row_id, change in changes.items():
            if not change.holds_in(trial.rows[row_id]):
                winner = trial.rows[row_id].source or "a patch"
                raise UsageError(f"{row_id} is set by {winner}, which wins. Change it there.")
        with replacing(path.resolve(), durable=True) as file:  # a symbolic link stays one
            file.write(text.encode())
        hub.reload()
    return fragment(macros_of(request, "fields.html").saved(path.name if changes else None))


ROUTES = [Route("/plugins", show), Route("/plugins/save", save, methods=["POST"])]
