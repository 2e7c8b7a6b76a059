"""From a name or an address to a window and prices: settings, catalog, server, library."""

import asyncio
import calendar
import socket

import pytest

from lowtide.config import describe, price_list
from lowtide.config.catalog import off_peak_factor
from lowtide.config.presets import PRESETS
from lowtide.config.settings import Settings
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.events import Route
from lowtide.core.prices import Prices
from lowtide.models import connect
from lowtide.models.lookup import looked_up

ROUTED = {
    "context_length": 200_000,
    "pricing": {"prompt": "0.000001", "completion": "0.000004", "input_cache_read": "0.0000002"},
    "architecture": {"input_modalities": ["text", "image"]},
}


@pytest.fixture
def settings(tmp_path):
    def loaded(*models, **environment):
        return Settings(patches=[{"models": list(models)}], home=tmp_path, environment=environment)

    return loaded


@pytest.fixture
def look_up(server, settings, tmp_path):
    async def ask(model):
        provider = connect(model)
        try:
            return await looked_up(model, provider, tmp_path)
        finally:
            await provider.aclose()

    def found(name, listed=None, **config):
        server.advertise = False
        if listed is not None:
            server.pages["/v1/models"] = {"data": [{"id": name, **listed}]}
        entry = {"id": name, "config": {"baseURL": f"{server.url}/v1", **config}}
        return asyncio.run(ask(settings(entry).model()))

    return found


@pytest.mark.parametrize(
    ("given", "name", "host"),
    [
        ("claude-haiku-5-5", "claude-haiku-5-5", "anthropic"),
        ("gpt-5.4", "gpt-5.4", "openai"),
        ("MiniMax-M4", "MiniMax-M4", "minimax"),
        ("kimi-cn/kimi-k3", "kimi-k3", "kimi-cn"),
        ("openrouter/anthropic/claude-opus-5.6", "anthropic/claude-opus-5.6", "openrouter"),
        ("ollama/qwen3:8b", "qwen3:8b", "ollama"),
    ],
)
def test_name_finds_its_host(settings, given, name, host):
    preset = PRESETS[host]
    model = settings(**{preset.key_variable or "NONE": "k"}).model(given)
    assert (model.name, model.base_url, model.provider) == (name, preset.base_url, preset.provider)
    assert model.config.api_key == (None if preset.local else "k")


@pytest.mark.parametrize(
    "host", [each for each in PRESETS.values() if each.model], ids=lambda each: each.id
)
def test_key_alone_gives_a_model_with_a_window_and_prices(settings, host, tmp_path):
    model = settings(**{host.key_variable: "k"}).model()
    assert model.name == host.model
    config = price_list.with_list_prices(model, tmp_path).config
    assert config.context_window and config.prices.hit < config.prices.input


def test_key_goes_to_its_own_host_alone(settings):
    gateway = {"id": "kimi-k3", "config": {"baseURL": "https://api.moonshot.ai.example/v1"}}
    assert settings(gateway, MOONSHOT_API_KEY="k").model().config.api_key is None
    with pytest.raises(UsageError, match="Set MOONSHOT_API_KEY"):
        settings(DEEPSEEK_API_KEY="k").model("kimi-k3")


def test_name_on_a_gateway_stays_whole_and_in_the_gateways_format(settings):
    entry = {"id": "anthropic/claude-opus-5.6", "config": {"baseURL": "https://gateway.example"}}
    model = settings(entry).model()
    assert (model.name, model.provider) == (entry["id"], "openai-compatible")
    assert (model.config.prices.input, model.config.cache_ttl_seconds) == (4, 300)


def test_prices_come_from_settings_then_catalog_then_server_then_library(look_up):
    stated = look_up("x/claude-opus-5-6", ROUTED, prices={"input": 9, "output": 9})
    assert stated.config.prices.input == 9
    assert look_up("x/claude-opus-5-6", ROUTED).config.prices.input == 4
    told = look_up("moonshotai/kimi-k2.6", ROUTED).config
    assert (told.prices, told.context_window) == (Prices(1, 4, 0.2), 200_000)
    assert look_up("new/model", ROUTED, contextWindow=9000).config.images
    listed = look_up("moonshotai/kimi-k2.6", {})
    assert listed.priced_by == "library" and listed.config.context_window > 100_000
    assert 3 < listed.config.prices.miss / listed.config.prices.hit < 15


def test_litellm_tells_the_figures_behind_an_alias(look_up, server):
    info = {"max_input_tokens": 9000, "input_cost_per_token": 2e-6, "output_cost_per_token": 1e-5}
    server.pages["/v1/model/info"] = {"data": [{"model_name": "smart", "model_info": info}]}
    config = look_up("smart", {}).config
    assert (config.context_window, config.prices) == (9000, Prices(2, 10))


@pytest.mark.parametrize("name", ["deepseek-ai/DeepSeek-V4-Flash", "kimi-k2.6"])
def test_users_own_copy_has_its_own_window_and_no_list_price(look_up, name):
    config = look_up(name, {"owned_by": "vllm", "max_model_len": 32_768}).config
    assert (config.context_window, config.max_output_tokens, config.prices) == (32_768, 8192, None)


def test_users_own_qwen_gets_no_cache_marks(look_up):
    model = look_up("Qwen/Qwen3.8-27B", {"owned_by": "vllm", "max_model_len": 32_768})
    assert not model.traits.cache_marks


def test_gateway_that_also_lists_as_ollama_keeps_claudes_marks_and_prices(look_up, server):
    server.pages["/api/ps"] = {"models": []}
    model = look_up("claude-haiku-5-5", {"context_length": 200_000})
    assert model.traits.cache_marks and model.config.prices


@pytest.mark.parametrize("name", ["gemini-2.5-pro", "glm-4.7"])
def test_window_is_found_where_the_vendors_entry_has_only_prices(settings, tmp_path, name):
    model = price_list.with_list_prices(settings().find(name).model, tmp_path)
    assert model.config.context_window


def test_ollama_is_made_to_load_a_model_so_that_it_tells_the_window(look_up, server):
    def load(_):
        server.pages["/api/ps"] = {"models": [{"name": "m:latest", "context_length": 4096}]}
        return "OK"

    server.pages["/api/ps"] = {"models": []}
    server.script(load)
    assert look_up("m").config.context_window == 4096


def test_window_that_nothing_tells_is_asked_for(look_up):
    with pytest.raises(LowtideError, match="set contextWindow"):
        look_up("nobody", {"pricing": {"prompt": "x"}})


def test_misspelt_name_and_closed_port_are_named_as_the_cause(look_up, server):
    server.pages["/v1/models"] = {"data": [{"id": "harbour-large"}]}
    with pytest.raises(LowtideError, match="did you mean `harbour-large`"):
        look_up("harbor-large")
    with socket.socket() as deaf, pytest.raises(LowtideError, match="connection refused"):
        deaf.bind(("127.0.0.1", 0))
        look_up("nobody", baseURL=f"http://127.0.0.1:{deaf.getsockname()[1]}")


def test_key_in_the_address_is_shown_nowhere(look_up, server, settings):
    url = f"{server.url}/a1b2c3d4e5f6a7b8c9d0/v1?key=in-the-query-1"
    with pytest.raises(LowtideError) as caught:
        look_up("nobody", baseURL=url)
    shown = f"{caught.value} {describe.effective(settings(server.model(baseURL=url)))}"
    assert server.url in shown and "in-the-query" not in shown and "a1b2c3" not in shown


def test_library_is_loaded_once_a_day(look_up, monkeypatch):
    first = look_up("kimi-k2.6", {})
    monkeypatch.setattr(price_list, "list_prices", None)
    assert look_up("kimi-k2.6", {}) == first


@pytest.mark.anyio
async def test_session_is_priced_by_what_was_looked_up(lowtide, server):
    server.pages["/v1/models"] = {"data": [{"id": "scripted", **ROUTED}]}
    lowtide.configure(prices=None)
    async with lowtide.agent(max_cost=1.0) as agent:
        await agent.submit("Hi")
        assert agent.host.model.config.images
    assert lowtide.events(Route)[0].prices == Prices(1, 4, 0.2)


@pytest.mark.parametrize(("day", "hour", "factor"), [(4, 2, 1), (4, 5, 0.5), (9, 2, 0.5)])
def test_deepseek_costs_half_off_peak_at_its_own_host(settings, day, hour, factor):
    when = calendar.timegm((2027, 1, day, hour, 0, 0))
    assert off_peak_factor(settings().find("deepseek-flash").model, when) == factor
    resold = {"id": "deepseek-flash", "config": {"baseURL": "https://gateway.example"}}
    assert off_peak_factor(settings(resold).model(), when) == 1


def test_server_lists_its_models(server, settings):
    async def names():
        provider = connect(settings(server.model(id="other")).model())
        try:
            return await provider.names()
        finally:
            await provider.aclose()

    assert asyncio.run(names()) == ["other", "scripted"]
