"""Keys stay out of what is shown and stored, wherever settings hold them. Words stay in."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Say, call

from lowtide.config.secrets import masked, secrets_in
from lowtide.core.redactor import Redactor

KEY = "q7Zr-41xx_Tb09"


@pytest.mark.parametrize(
    "config",
    [
        {"baseURL": f"https://host/v1?api-version=2&key={KEY}"},
        {"baseURL": f"https://me:{KEY}@host/v1"},
        {"baseURL": f"https://{KEY}@host/v1"},
        {"headers": {"Authorization": f"Bearer {KEY}"}},
        {"headers": {"X-Gateway": f"Bearer {KEY}"}},
        {"headers": {"Cookie": f"sid={KEY}; theme=dark"}},
        {"extraBody": {"fallbacks": [{"api_key": KEY}]}},
        {"env": {"PGPASSWORD": KEY}},
        {"env": {"DATABASE_URL": f"postgres://me:{KEY}@db/shop"}},
        {"args": ["--access-token", KEY, "--verbose"]},
        {"args": [f"--api-key={KEY}"]},
        {"args": ["-e", f"GITHUB_PAT={KEY}"]},
        {"args": ["--header", f"X-Api-Key: {KEY}"]},
        {"args": ["--config", f'{{"apiKey":"{KEY}"}}']},
    ],
)
def test_key_is_found_wherever_it_is_written(config):
    assert secrets_in(config) == {KEY}
    assert str(masked(config)) == str(config).replace(KEY, "***")


@pytest.mark.parametrize("key", ["sk-abcdef0123456789", "0123456789abcdef0123456789abcdef"])
def test_key_under_a_name_that_gives_no_hint_is_known_by_its_shape(key):
    assert secrets_in({"headers": {"X-Gateway": key}}) == {key}


@pytest.mark.parametrize(
    "key",
    ["Zm9vYmFyLTEyMzQ1Njc4OQ==", "1b4e28ba-2fa1-11d2-883f-0016d3cca427", "qZtRbWkeLPxaNUvsHdKf"],
)
def test_key_in_the_path_of_a_url_is_masked(key):
    config = {"url": f"https://mcp.example/api/2025-03-26/s/{key}/mcp"}
    assert masked(config) == {"url": "https://mcp.example/api/2025-03-26/s/***/mcp"}


@given(st.lists(st.text("ab", min_size=8, max_size=11), max_size=3), st.data())
def test_a_stream_is_masked_alike_wherever_it_is_cut(keys, data):
    redactor = Redactor(keys)
    parts = data.draw(st.lists(st.sampled_from([*keys, "a", "ba", " "]), max_size=8))
    whole, shown, waiting = "".join(parts).encode(), b"", b""
    step = data.draw(st.integers(1, 12))
    for at in range(0, len(whole), step):
        ready, waiting = redactor.split(waiting + whole[at : at + step])
        shown += ready
    assert shown + redactor.data(waiting) == redactor.data(whole)
    assert redactor.split(b"a line\n") == (b"a line\n", b"")


def test_ordinary_values_are_not_keys():
    config = {
        "baseURL": "https://host/v1?api-version=2024-10-21",
        "headers": {"X-Title": "Basic training", "anthropic-beta": "thinking-controls-2026-08-01"},
        "extraBody": {"prompt_cache_key": "my-project", "eos_token": "<|endoftext|>"},
        "env": {"NODE_ENV": "production", "MONKEY": "see-and-do", "MAX_TOKENS": "10000000"},
        "args": ["--no-auth", "--port", "80", "@scope/server@1.2.3", "task-management-tools"],
    }
    assert (secrets_in(config), masked(config)) == (set(), config)
    assert not secrets_in({"apiKey": "placeholder", "POSTGRES_PASSWORD": "postgres"})


def test_no_key_reaches_the_output_the_log_or_the_model(lowtide, server):
    env = {"ROUTE_TOKEN": "r0ute-value"}
    extra = {"route": "eu/${ROUTE_TOKEN}", "fallbacks": [{"api_key": "b0dy-value"}]}
    (lowtide.workspace / "notes").write_text("r0ute-value b0dy-value l0gin-value")
    server.script(Say(calls=[call("bash", command="cat notes")]), "Done.")
    lowtide.configure(
        models=[
            server.model(
                "anthropic", extraBody=extra, baseURL=server.url.replace("//", "//me:l0gin-value@")
            )
        ]
    )
    lowtide.run("Read it", env=env)
    assert server.steps[1].text.count("[redacted key]") == 3
    assert "-value" not in lowtide("config", "show", env=env).stdout + lowtide.log.read_text()


@pytest.mark.parametrize(
    "written", ["{apiKey:%s}", "{apiKey：%s}", "{apiKey: *%s}", "{apiKey: !%s }"]
)
def test_mistyped_line_is_not_quoted_with_its_key(lowtide, written):
    (lowtide.home / "config.yml").write_text(
        f"models: [{{id: m, config: {written % KEY}}}]", "utf-8"
    )
    said = lowtide("config", "check", status=2).stderr
    assert "config.yml" in said and KEY not in said
