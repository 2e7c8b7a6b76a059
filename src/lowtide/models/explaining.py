"""What went wrong on a route, in one line, with a remedy and without the key."""

from msgspec import to_builtins

from lowtide.config.model import Model
from lowtide.config.presets import PRESETS, preset_at
from lowtide.config.secrets import secrets_in
from lowtide.config.traits import Traits
from lowtide.core.errors import Fault, ModelError
from lowtide.core.redactor import Redactor
from lowtide.core.text import inert, one_line
from lowtide.models.transport import Unreachable

_WORDS: dict[Fault, tuple[str, str]] = {
    "overflow": ("refused the request as too long", ""),
    "too_large": ("refused the request as too large", ""),
    "rate_limit": ("is rate limited", "Wait, then try again."),
    "quota": ("is out of quota or credit", "Top up the account, or choose another model."),
    "auth": ("refused the key", "Check the key in {source}."),
    "invalid": ("refused the request", ""),
    "bad_request": ("refused the request", ""),
    "server": ("failed", "Try again later."),
    "network": ("lost its connection", "Check the network, then try again."),
    "stalled": ("stalled", "If the server is only slow, raise idleTimeoutSeconds."),
    "empty": ("sent an empty reply", "Try again."),
}


class Explainer:
    def __init__(self, model: Model, url: str) -> None:
        self._model, self._url = model, url
        self._redactor = Redactor(secrets_in([model.base_url, to_builtins(model.config)]))

    def cause(self, error: ModelError) -> str:
        said = one_line(inert(self._redactor.text(str(error))), 400).rstrip(".")
        if isinstance(error, Unreachable):
            return f"Cannot reach {self._model.id} at {said}."
        status = f" (HTTP {error.status})" if error.status else ""
        return f"{self._model.id} {_WORDS[error.fault][0]}{status}{said and ': '}{said}."

    def explained(self, error: ModelError) -> ModelError:
        """The same error, with the whole account as its message."""
        model = self._model
        if error.fault == "auth" and model.keyless:
            error.args = (f"{model.id} needs a key. Set it in {model.key_source}.",)
        else:
            error.args = (f"{self.cause(error)} {self._remedy(error)}".strip(),)
        return error

    def _remedy(self, error: ModelError) -> str:
        model = self._model
        if isinstance(error, Unreachable):
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                return "If you trust its certificate authority, name its file in SSL_CERT_FILE."
            return "Check baseURL, and that the server is running."
        if error.fault in ("invalid", "bad_request"):
            if error.status in (*range(200, 400), 404, 405):
                url = self._redactor.text(self._url)
                return f"Check baseURL and the model's name: this went to {url}."
            if "use /v1/responses" in str(error):
                return "Set the model's provider to openai-responses."
        if error.fault == "rate_limit" and error.retry_after:
            return f"Try again in {error.retry_after:.0f} s."
        remedy = _WORDS[error.fault][1].format(source=model.key_source)
        preset = preset_at(model.base_url)
        if error.fault == "auth" and preset and (mainland := PRESETS.get(f"{preset.id}-cn")):
            remedy += f" With a key for mainland China, use the model {mainland.id}/{model.name}."
        return remedy


def cache_remedy(model: Model, traits: Traits) -> str:
    """What to change on a route whose cache is not hit."""
    if model.provider == "anthropic":
        return "The route drops or refuses `cache_control`. Use one that passes it on."
    if traits.cache_marks or "claude" in model.name.lower():
        return (
            "The route may drop `cache_control`. If it also speaks Anthropic's API, "
            "set the model's provider to anthropic."
        )
    return (
        "If this is Claude or Qwen under another name, set cacheMarks: true. Behind a gateway, "
        "keep a session on one upstream. vLLM reports hits with --enable-prompt-tokens-details, "
        "SGLang with --enable-cache-report."
    )
