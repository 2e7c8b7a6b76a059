"""The models page: each listed model as a form."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from lowtide.config import edit
from lowtide.config.model import ModelConfig
from lowtide.config.presets import APIS
from lowtide.config.resolution import Listed
from lowtide.config.settings import Settings
from lowtide.core.errors import UsageError
from lowtide.web import forms, saving, setup
from lowtide.web.fields import Field, fields_of, with_texts
from lowtide.web.render import body, fragment, go, hub_of, macros_of, page

_PROVIDER = "provider"  # the one field that is beside a model's `config`


class _Named(Struct):
    model: str


async def show(request: Request) -> Response:
    hub = hub_of(request)
    hub.reload()
    settings = hub.settings
    return page(
        request,
        "models.html",
        listed=[(each, _fields(settings, each)) for each in settings.listed.values()],
        keyed=[name for name in settings.usable() if name not in settings.listed],
        target=forms.target(settings),
        offers=setup.offers(settings),
    )


async def save(request: Request) -> Response:
    hub, submitted = hub_of(request), await body(request, forms.Submitted)
    hub.reload()
    path, warnings = forms.target(hub.settings), []
    for model_id, texts in submitted.by_owner().items():
        warnings += await _rewrite(request, model_id, texts)
    saved = macros_of(request, "fields.html").saved
    return fragment(saved(path.name if submitted.fields else None, warnings))


async def prefer(request: Request) -> Response:
    hub_of(request).reload()
    await _rewrite(request, (await body(request, _Named)).model, {}, default=True)
    return go("models")


async def remove(request: Request) -> Response:
    hub, model_id = hub_of(request), (await body(request, _Named)).model
    hub.reload()

    def overridden(trial: Settings) -> tuple[str, object] | None:
        return (model_id, trial.listed[model_id].where.file) if model_id in trial.listed else None

    await saving.save(hub, edit.without_model(forms.target(hub.settings), model_id), overridden)
    return go("models")


async def _rewrite(
    request: Request, model_id: str, texts: dict[str, str], *, default: bool = False
) -> list[str]:
    hub = hub_of(request)
    if (listed := hub.settings.listed.get(model_id)) is None:
        raise UsageError(f"No model `{model_id}` is listed. Reload the page.", code="stale-page")
    provider = texts.pop(_PROVIDER, listed.model.provider) or None
    config = with_texts(listed.written, _fields(hub.settings, listed), texts, listed.where)

    def overridden(trial: Settings) -> tuple[str, object] | None:
        winner = trial.find() if default else trial.listed[model_id]
        holds = winner.model.id == model_id and winner.written == config
        return None if holds else (winner.model.id, winner.where.file)

    path = forms.target(hub.settings)
    edited = edit.with_model(path, model_id, provider=provider, config=config, default=default)
    return await saving.save(hub, edited, overridden)


def _fields(settings: Settings, listed: Listed) -> list[Field]:
    provider = Field(
        path=(_PROVIDER,),
        kind="choice",
        text=listed.model.provider,
        default="",
        description="The API that the server speaks.",
        choices=list(APIS),
        hidden={},
    )
    return [provider, *fields_of(ModelConfig, listed.written, settings.secrets)]


ROUTES = [
    Route("/models", show),
    *(
        Route(f"/models/{action.__name__}", action, methods=["POST"])
        for action in (save, prefer, remove)
    ),
]
