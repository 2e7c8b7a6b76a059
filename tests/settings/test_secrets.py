"""Keys stay out of what is shown and stored, wherever settings hold them. Words stay in."""

import pytest
from scripted import Say, call

from lowtide.config.secrets import masked, secrets_in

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
