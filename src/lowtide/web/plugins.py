"""The plugins page: every row, and saving changes to rows."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from lowtide.config import edit
from lowtide.config.builtin import BUILTINS
from lowtide.config.settings import Settings
from lowtide.core.errors import UsageError
from lowtide.web import forms, saving
from lowtide.web.render import body, fragment, hub_of, macros_of, page, phrasebook_of


async def show(request: Request) -> Response:
    hub = hub_of(request)
    hub.reload()
    groups: dict[str, list[forms.Form]] = {"engine": [], "tools": [], "added": []}
    warnings = [hub.redactor.text(warning) for warning in hub.settings.warnings]
    for row_id in dict.fromkeys([*BUILTINS, *hub.settings.rows]):
        try:
            form = forms.form(hub.settings, row_id)
        except UsageError as error:
            warnings.append(phrasebook_of(request).error(error))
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

    def overridden(trial: Settings) -> tuple[str, object] | None:
        for row_id, change in changes.items():
            if (row := trial.rows.get(row_id)) and not change.holds_in(row):
                return row_id, row.source or "a patch"
        return None

    warnings = await saving.save(hub, edit.with_rows(path, changes), overridden) if changes else []
    saved = macros_of(request, "fields.html").saved
    return fragment(saved(path.name if changes else None, warnings))


ROUTES = [Route("/plugins", show), Route("/plugins/save", save, methods=["POST"])]
