"""Adding a model: the form that a first run begins with, over the steps in `agent.first_run`."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from lowtide.agent import first_run
from lowtide.config.presets import PRESETS, Api, Preset
from lowtide.config.settings import Settings
from lowtide.core.errors import UsageError
from lowtide.web.render import body, go, hub_of


class Offer(Struct):
    preset: Preset
    keyed: bool  # its usual variable is set


class _Described(Struct):
    host: str = ""  # a preset's id, or else the next two say where it is
    base_url: str = ""
    provider: Api = "openai-compatible"
    key: str = ""
    key_variable: str = ""
    name: str = ""
    window: Annotated[str, Meta(pattern=r"^\d{0,12}$")] = ""
    then: Annotated[str, Meta(pattern=r"^(\./|models)$")] = "./"

    def candidate(self) -> first_run.Candidate:
        # Without an address, the model's name would choose a host, and the key would go there.
        if self.host not in PRESETS and not self.base_url.strip():
            raise UsageError("Give the server's address, like https://host/v1.", code="not-a-url")
        return first_run.Candidate(
            preset=PRESETS.get(self.host),
            base_url=self.base_url.strip(),
            provider=self.provider,
            key=self.key.strip(),
            key_variable=self.key_variable.strip().strip("${}"),
            name=self.name.strip(),
            window=int(self.window) if self.window else None,
        )


def offers(settings: Settings) -> list[Offer]:
    environment = settings.environment
    return [
        Offer(each, bool(environment.get(each.key_variable or ""))) for each in PRESETS.values()
    ]


async def names(request: Request) -> Response:
    hub, described = hub_of(request), await body(request, _Described)
    return JSONResponse({"names": await first_run.model_names(described.candidate(), hub.settings)})


async def add(request: Request) -> Response:
    """Nothing is saved until the model has answered one request."""
    hub, described = hub_of(request), await body(request, _Described)
    if not (candidate := described.candidate()).name:
        raise UsageError("Name the model.", code="no-name")
    await first_run.tried(candidate, hub.settings)
    first_run.save(candidate, hub.options)
    hub.reload()
    return go(described.then)


ROUTES = [
    Route("/setup/names", names, methods=["POST"]),
    Route("/setup/add", add, methods=["POST"]),
]
