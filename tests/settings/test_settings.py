"""Settings as people write them: layers, rows, models, and what is refused."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowtide.config.settings import Settings
from lowtide.context.budget import budget_for
from lowtide.context.settings import Compaction, ContextSettings, Micro, Pruner
from lowtide.core.errors import UsageError

BIG = """\
models:
  - id: big
    provider: openai-compatible
    config:
      baseURL: https://gateway.example/v1
      apiKey: ${GATEWAY_KEY}
      contextWindow: 1000000   # 一百万
      maxOutputTokens: 256000
"""


@pytest.fixture
def load(tmp_path):
    def loaded(*texts, profile=None, **environment):
        paths = [tmp_path / f"patch{n}.yml" for n in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        settings = Settings(profile, paths, home=tmp_path, environment=environment)
        settings.budget(settings.find().model)
        return settings

    return loaded


def test_show_gives_the_documented_trigger_and_hides_the_key(lowtide):
    (lowtide.home / "config.yml").write_text(BIG)
    shown = lowtide("config", "show", "--json", env={"GATEWAY_KEY": "sk-gateway-secret"}).stdout
    budget = json.loads(shown)["budget"]
    assert (budget["trigger"], budget["retain"]) == (678_464, 119_040)
    assert "sk-gateway" not in shown
    assert "trigger: 678464" in lowtide("config", "show").stdout


def test_check_needs_no_key_and_refuses_with_status_two(lowtide):
    (patch := lowtide.folder / "mine.yml").write_text(BIG)
    assert "GATEWAY_KEY is not set" in lowtide("config", "check", "--patch", patch).stderr
    assert "GATEWAY_KEY is not set" in lowtide.run("Hi", "--patch", patch, status=2).stderr
    patch.write_text("- {id: compaction-basic, config: {thresholdRato: 0.7}}")
    assert "mine.yml" in lowtide("config", "check", "--patch", patch, status=2).stderr


def test_schema_describes_every_row(lowtide):
    schema = json.loads(lowtide("config", "schema").stdout)
    assert schema["$defs"]["Pruner"]["properties"]["headChars"]["default"] == 4096
    assert '"const": "context-planner"' in json.dumps(schema)


@pytest.mark.parametrize(
    "saved",
    [
        BIG.encode("utf-8-sig"),
        BIG.replace("\n", "\r\n").encode(),
        *map(BIG.encode, ("utf-16", "gbk")),
    ],
    ids=["bom", "crlf", "utf-16", "gbk"],
)
def test_file_loads_however_it_was_saved(load, saved):
    assert load(saved, GATEWAY_KEY="k").model() == load(BIG, GATEWAY_KEY="k").model()


def test_later_layer_replaces_a_rows_whole_config(load, tmp_path):
    (tmp_path / "config.yml").write_text("- {id: tool-result-pruner, config: {headChars: 10}}")
    (tmp_path / "profiles").mkdir()
    (tmp_path / "profiles" / "web.yml").write_text(
        "- {name: '@deepseek-ai/dsh-compaction-tool-result-pruner', config: {tailChars: 20}}"
    )
    assert load().section(Pruner) == Pruner(head_chars=10)
    assert load(profile="web").section(Pruner) == Pruner(tail_chars=20)
    assert load("- {id: tool-result-pruner, disabled: true}").section(Pruner) is None


def test_row_is_known_by_the_id_that_an_earlier_layer_gave_it(load):
    first = "- {id: mine, name: dsh-compaction-micro}"
    assert load(first, "- {id: mine, config: {retainRecent: 9}}").section(Micro).retain_recent == 9


def test_workspace_settings_are_never_read(lowtide, server):
    for name in ("config.yml", "lowtide.yml", ".lowtide.yml"):
        (lowtide.workspace / name).write_text(BIG)
    assert lowtide.run("Hi").stdout == "Done.\n"


@pytest.mark.parametrize(
    "policies", ["[{model: big, retainTokens: 77}]", "{big: {retainTokens: 77}}"]
)
def test_model_policy_overrides_for_its_model_alone(load, policies):
    row = f"- {{id: compaction-basic, config: {{retainRatio: 0.1, modelPolicies: {policies}}}}}"
    settings = load(BIG, row)
    assert settings.budget(settings.find("big").model).retain == 77
    assert settings.budget(settings.find("deepseek-flash").model).retain > 90_000


def test_a_key_alone_selects_a_model(load):
    assert load(DEEPSEEK_API_KEY="k").model().id == "deepseek-flash"
    assert load(ANTHROPIC_API_KEY="k").model().provider == "anthropic"


def test_providers_key_is_not_sent_to_a_gateway(load):
    listed = "models: [{id: deepseek-flash, config: {baseURL: 'https://gateway.example'}}]"
    assert load(listed, DEEPSEEK_API_KEY="k").model().config.api_key is None


def test_unknown_model_with_no_address_can_be_priced_but_not_called(load):
    settings = load("models: [{id: what-if, config: {contextWindow: 9000}}]", DEEPSEEK_API_KEY="k")
    assert settings.find().model.config.api_key is None
    with pytest.raises(UsageError, match="Give it a baseURL"):
        settings.model()


def row(config, name="compaction-basic"):
    return f"- id: {name}\n  config: {config}\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (row("{retainRatio: 0.2, retainTokens: 9}"), "exclude each other. Remove"),
        (row("{thresholdRatio: 0.05, retainTokens: 500000}"), r"500,000 must be below.* = 52,428"),
        (row("{headroomTokens: 2000000}"), "Lower retainRatio or headroomTokens"),
        (row("{thresholdRatio: 80}"), "thresholdRatio: write a number above 0 and at most 1"),
        (row("{headroom_tokens: 1}"), "Did you mean `headroomTokens`"),
        (row("{modelPolicies: [{model: a, maxToken: 1}]}"), "Did you mean `maxTokens`"),
        (row("{summarizationModel: nobody}"), "No model has the id `nobody`"),
        (row("{clearableTools: [grep, write]}", "compaction-micro"), "`write` is not a read-only"),
        (row("{headChars: 9000}", "tool-result-pruner"), "raise thresholdChars"),
        (row("{}", "spill-polcy"), "Did you mean `spill-policy`"),
        (row("{}") + "- name: dsh-compaction-basic\n", "listed twice"),
        (row("{auto: true, auto: false}"), ":2: found duplicate key"),
        ("- config: {}", "neither `id` nor `name`"),
        ("modles: []", "Did you mean `models`"),
        ("just words", "list of rows"),
        ("models: [{id: a, provider: antropic}]", "Did you mean `anthropic`"),
        ("models: [{id: a, config: {baseUrl: x}}]", "Did you mean `baseURL`"),
        ("models: [{id: a, config: {baseURL: 'localhost:80'}}]", "not a URL"),
        ("apiKey: sk-secret: [", "Mend the YAML"),
        ("- &loop [*loop]", "alias that repeats"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "Mend the YAML|list of rows|NUL"),
        ("[" * 5000, "Mend the YAML"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_wrong_settings_are_refused_with_file_cause_and_remedy(load, text, said):
    with pytest.raises(UsageError, match=said) as refusal:
        load(text)
    assert "patch0.yml" in str(refusal.value) and "sk-secret" not in str(refusal.value)


@given(st.integers(2_048, 2_000_000), st.floats(0.01, 0.99), st.none() | st.integers(2_048, 99_999))
def test_default_budget_is_ordered_in_any_window(window, output_share, learnt):
    settings = ContextSettings(compaction=Compaction())
    budget = budget_for(window, int(window * output_share), settings, learnt)
    assert 0 < budget.retain < budget.trigger < budget.limit < budget.window
    assert budget.trigger + budget.output_for(budget.trigger) <= budget.window


@pytest.mark.parametrize("value", ['"\\ud83d"', ".inf", ".nan", "9" * 400, "!!binary aGk="])
def test_value_that_cannot_be_sent_is_refused_by_its_key(load, value):
    with pytest.raises(UsageError, match=r"patch0.yml: seed holds"):
        load(BIG + f"      extraBody: {{seed: {value}}}")


def test_unquoted_date_is_text(load):
    config = load(BIG + "      headers: {anthropic-version: 2023-06-01}").find().model.config
    assert config.headers == {"anthropic-version": "2023-06-01"}


def test_invisible_space_is_named(load):
    with pytest.raises(UsageError, match=r"U\+00A0"):
        load(BIG.replace("id: ", "id:\xa0"))


def test_wrong_file_is_named_before_a_missing_key(tmp_path):
    rows = [{"id": "compaction-basic", "config": {"retainTokens": 900_000}}]
    with pytest.raises(UsageError, match="must be below the trigger"):
        Settings(patches=[rows], home=tmp_path, environment={}).model()


@pytest.mark.parametrize(("ttl", "write"), [(300, 2.5), (3600, 4)])
def test_claudes_one_hour_cache_costs_twice_the_input_to_write(load, ttl, write):
    settings = load(f"models: [{{id: claude-sonnet-5-6, config: {{cacheTtlSeconds: {ttl}}}}}]")
    assert settings.find().model.config.prices.cache_write == write


def test_plugin_is_imported_only_if_on_and_named_if_broken(load, tmp_path):
    (folder := tmp_path / "plugins" / "loud").mkdir(parents=True)
    record = {"target": "loud_plugin", "version": "1", "source": "", "linked": str(folder)}
    (folder / "plugin.json").write_text(json.dumps(record))
    (folder / "loud_plugin.py").write_text("raise RuntimeError('imported')")
    assert not load("- {id: loud}", "- {id: loud, disabled: true}").warnings
    assert "imported" in load("- {id: loud}").warnings[0]
    (folder / "loud_plugin.py").write_text(
        "import pathlib, msgspec\n"
        "class Settings(msgspec.Struct):\n    where: pathlib.Path = pathlib.Path()\n"
        "def setup(host, settings): ...\n"
    )
    assert "Path" in load("- {id: loud}").warnings[0]
