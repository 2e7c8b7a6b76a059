"""Setting up a model. Every request goes to the scripted server."""

import json

import pytest
from scripted import Fail

from lowtide.agent import first_run
from lowtide.agent.first_run import Candidate
from lowtide.agent.options import Options
from lowtide.agent.setup_questions import SetupQuestions
from lowtide.config.presets import PRESETS
from lowtide.config.settings import Settings

KEY, WRONG = "sk-the-right-key-123456", "sk-a-mistyped-key-123456"


def answer(screen, question, keys):
    screen.until(lambda: f"\n{question}" in screen.visible)
    screen.send(keys)


def test_the_first_start_leads_to_a_working_model_and_runs_the_prompt(lowtide, server, terminal):
    url = server.model()["config"]["baseURL"]
    (settings := lowtide.home / "config.yml").write_text("# Mine.\nplugins: []\n")
    settings.chmod(0o644)
    server.script(Fail(401, f"Incorrect key {WRONG}"), "OK", "Hello there.")
    screen = terminal("hello")
    answer(screen, "Where does your model run?", "another")
    answer(screen, "What is its address?", url)
    answer(screen, "Which API", "")
    answer(screen, "How do you give the key?", "paste")
    answer(screen, "The key:", WRONG)
    answer(screen, "Which model?", "")
    answer(screen, "What now?", "key")
    answer(screen, "How do you give the key?", "paste")
    screen.until(lambda: "The key:" in screen.visible)
    screen.type(f"\x1b[200~{KEY}\n\x1b[201~")
    screen.expect("*" * len(KEY))
    screen.type("\r")
    screen.expect("› hello\n\nHello there.")
    assert b"sk-" not in screen.raw and not (lowtide.home / "history").exists()
    assert "# Mine." in settings.read_text() and settings.stat().st_mode & 0o777 == 0o600
    assert Settings(home=lowtide.home).model().config.api_key == KEY


def test_setup_can_be_left_with_nothing_changed(lowtide, terminal):
    before = (lowtide.home / "config.yml").read_text()
    screen = terminal("setup")
    answer(screen, "Where does your model run?", "another")
    screen.until(lambda: "What is its address?" in screen.visible)
    screen.type("\x03")
    assert screen.ended() == 130 and (lowtide.home / "config.yml").read_text() == before


@pytest.mark.anyio
async def test_a_variable_is_named_and_other_models_stay(lowtide, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    url, told = server.model()["config"]["baseURL"], []
    lowtide.configure(models=[{"id": "scripted", "config": {"baseURL": f"{url}/old"}}])
    answers = iter(["", None, "", url, "openai-compatible", "variable", KEY, "$MY_KEY", "scripted"])

    async def ask(question):
        return next(answers)

    saved = await SetupQuestions(Options(home=lowtide.home), ask, told.append).lead()
    settings = Settings(home=lowtide.home)
    assert list(settings.listed) == [saved, "scripted"] and settings.model().name == "scripted"
    assert settings.model().config.api_key == KEY
    assert KEY not in (lowtide.home / "config.yml").read_text() + "".join(told)


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_a_hosts_model_is_saved_with_its_key_and_keeps_its_other_settings(preset, tmp_path):
    name, options = preset.model or "qwen3:8b", Options(home=tmp_path)
    old = {"id": f"{preset.id}/{name}", "config": {"apiKey": WRONG, "maxRetries": 1}}
    (tmp_path / "config.yml").write_text(json.dumps({"models": [old]}))
    first_run.save(Candidate(preset=preset, key=KEY, name=name), options)
    model = options.settings().model()
    assert (model.base_url, model.name, model.config.api_key) == (preset.base_url, name, KEY)
    assert model.config.max_retries == 1


@pytest.mark.anyio
async def test_a_window_that_the_server_does_not_tell_is_asked_for(lowtide, server):
    url, server.advertise = server.model()["config"]["baseURL"], None
    answers = iter(["", url, "openai-compatible", "none", "scripted", "big", "64k"])

    async def ask(question):
        return next(answers)

    (lowtide.home / "config.yml").unlink()
    await SetupQuestions(Options(home=lowtide.home), ask, lambda _: None).lead()
    assert Settings(home=lowtide.home).model().config.context_window == 64_000
