"""The settings of one model."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from lowtide.config.traits import Traits, traits_of
from lowtide.core.prices import Prices
from lowtide.core.section import Section

Source = Literal["settings", "catalog", "server", "library"]  # of a figure; an earlier one wins


class ModelConfig(Section, omit_defaults=True):
    """How to reach a model, how much it holds and what it costs."""

    base_url: Annotated[str | None, Meta(description="The API's root, or a gateway's.")] = field(
        default=None, name="baseURL"
    )
    api_key: Annotated[str | None, Meta(description="Usually `${NAME}`.")] = None
    model: Annotated[str | None, Meta(description="The provider's name. Default: the id.")] = None
    context_window: Annotated[
        Annotated[int, Meta(gt=0)] | None,
        Meta(description="Input plus output. Default: known, or asked of the server."),
    ] = None
    max_output_tokens: Annotated[
        Annotated[int, Meta(gt=0)] | None, Meta(description="The longest reply.")
    ] = None
    reasoning_effort: Annotated[
        str | None, Meta(description="Passed to the provider. `none` is the least that it allows.")
    ] = None
    headers: Annotated[dict[str, str], Meta(description="Extra HTTP headers.")] = {}
    extra_body: Annotated[dict[str, Any], Meta(description="Extra fields of each request.")] = {}
    prices: Annotated[Prices | None, Meta(description="USD per million tokens.")] = None
    cache_ttl_seconds: Annotated[
        Annotated[float, Meta(gt=0)] | None, Meta(description="How long an idle cache lasts.")
    ] = None
    cache_marks: Annotated[
        bool | None, Meta(description="Whether to send `cache_control`. Default: by the name.")
    ] = None
    images: Annotated[bool | None, Meta(description="Whether the model takes images.")] = None
    # Claude's limit once a request has over 20 images. Any session may be switched to Claude.
    max_image_side: Annotated[
        int, Meta(ge=64, description="An image is scaled to at most this many pixels a side.")
    ] = 2000
    idle_timeout_seconds: Annotated[
        float, Meta(gt=0, description="Give up on a reply that is silent for this long.")
    ] = 300
    max_retries: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(description="Retries after a passing fault. Default: 5, or 8 for a rate limit."),
    ] = None


class Model(Struct, frozen=True):
    """A model ready to call: variables are read, and what is known of it is filled in."""

    id: str
    provider: str
    name: str  # on the wire
    base_url: str
    config: ModelConfig
    key_source: str = "apiKey"  # where the user would mend the key: a variable or a file
    priced_by: Source | None = None
    sized_by: Source | None = None  # what gave its window
    looked_up: bool = False  # its server and the price library have been asked what else lacked

    @property
    def keyless(self) -> bool:
        return not ((self.config.api_key or "").strip() or self.config.headers)

    @property
    def traits(self) -> Traits:
        traits = traits_of(self.name, self.base_url, self.provider)
        if self.config.cache_marks is None:
            return traits
        return structs.replace(traits, cache_marks=self.config.cache_marks)


def default_output(window: int) -> int:
    return min(window // 4, 32_768)
