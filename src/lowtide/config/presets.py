"""The hosts that need no address, as of 2027-01-02. `HOST/MODEL` names a model on one."""

from typing import Literal, get_args
from urllib.parse import urlsplit

from msgspec import Struct

Api = Literal["openai-compatible", "anthropic", "openai-responses"]
APIS: tuple[Api, ...] = get_args(Api)


class Preset(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    base_url: str
    provider: Api = "openai-compatible"
    key_variable: str | None = None  # None for a server on the user's own machine
    model: str | None = None  # the one to begin with; None if the user must name one
    prefixes: tuple[str, ...] = ()  # a model whose name begins so is looked for here
    price_list: str | None = None  # the host's id in `genai-prices`

    @property
    def local(self) -> bool:
        return self.key_variable is None


# The order decides the default: with no settings, the first host whose key is set is used.
# A `-cn` host is the same vendor's site for mainland China, whose keys work only there.
_PRESETS = (
    Preset(
        id="deepseek",
        title="DeepSeek",
        base_url="https://api.deepseek.com",
        key_variable="DEEPSEEK_API_KEY",
        model="deepseek-flash",
        prefixes=("deepseek-",),
        price_list="deepseek",
    ),
    Preset(
        id="anthropic",
        title="Anthropic (Claude)",
        base_url="https://api.anthropic.com",
        provider="anthropic",
        key_variable="ANTHROPIC_API_KEY",
        model="claude-sonnet-5-6",
        prefixes=("claude-",),
        price_list="anthropic",
    ),
    Preset(
        id="openai",
        title="OpenAI (GPT)",
        base_url="https://api.openai.com/v1",
        provider="openai-responses",
        key_variable="OPENAI_API_KEY",
        model="gpt-6.2-sol",
        prefixes=("gpt-",),
        price_list="openai",
    ),
    Preset(
        id="openrouter",
        title="OpenRouter",
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        model="deepseek/deepseek-v4.1-flash",
        price_list="openrouter",
    ),
    Preset(
        id="gemini",
        title="Google (Gemini)",
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        model="gemini-3.8-flash",
        prefixes=("gemini-",),
        price_list="google",
    ),
    Preset(
        id="qwen",
        title="Alibaba (Qwen)",
        base_url="https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        key_variable="DASHSCOPE_API_KEY",
        model="qwen3.8-flash",
        prefixes=("qwen",),
    ),
    Preset(
        id="qwen-cn",
        title="Alibaba (Qwen), mainland China",
        base_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
        key_variable="DASHSCOPE_API_KEY",
        model="qwen3.8-flash",
    ),
    Preset(
        id="kimi",
        title="Moonshot (Kimi)",
        base_url="https://api.moonshot.ai/v1",
        key_variable="MOONSHOT_API_KEY",
        model="kimi-k3",
        prefixes=("kimi-",),
        price_list="moonshotai",
    ),
    Preset(
        id="kimi-cn",
        title="Moonshot (Kimi), mainland China",
        base_url="https://api.moonshot.cn/v1",
        key_variable="MOONSHOT_API_KEY",
        model="kimi-k3",
        price_list="moonshotai",
    ),
    Preset(
        id="glm",
        title="Z.ai (GLM)",
        base_url="https://api.z.ai/api/paas/v4",
        key_variable="ZAI_API_KEY",
        model="glm-5.4",
        prefixes=("glm-",),
        price_list="zai",
    ),
    Preset(
        id="glm-cn",
        title="Zhipu (GLM), mainland China",
        base_url="https://open.bigmodel.cn/api/paas/v4",
        key_variable="ZHIPUAI_API_KEY",
        model="glm-5.4",
        prefixes=("glm-",),
        price_list="zhipuai",
    ),
    Preset(
        id="minimax",
        title="MiniMax",
        base_url="https://api.minimax.io/v1",
        key_variable="MINIMAX_API_KEY",
        model="MiniMax-M4",
        prefixes=("minimax-",),
        price_list="minimax",
    ),
    Preset(
        id="minimax-cn",
        title="MiniMax, mainland China",
        base_url="https://api.minimaxi.com/v1",
        key_variable="MINIMAX_API_KEY",
        model="MiniMax-M4",
        price_list="minimax",
    ),
    Preset(id="ollama", title="Ollama", base_url="http://127.0.0.1:11434/v1"),
    Preset(id="lmstudio", title="LM Studio", base_url="http://127.0.0.1:1234/v1"),
)
PRESETS = {preset.id: preset for preset in _PRESETS}
KEY_VARIABLES = [*dict.fromkeys(each.key_variable for each in _PRESETS if each.key_variable)]

# Where a model goes that states a provider and no address.
USUAL_HOSTS: dict[str, Preset] = {
    "anthropic": PRESETS["anthropic"],
    "openai-responses": PRESETS["openai"],
}


def preset_at(url: str) -> Preset | None:
    """The host that `url` leads to, whatever its path."""
    return next((each for each in _PRESETS if _place(each.base_url) == _place(url)), None)


def presets_for(name: str) -> list[Preset]:
    """The hosts of the vendor whose models are named so."""
    return [each for each in _PRESETS if name.lower().startswith(each.prefixes)]


def _place(url: str) -> tuple[str | None, int | None]:
    try:
        parts = urlsplit(url.strip())
        host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname
        return host, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return None, None
