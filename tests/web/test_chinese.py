"""Whatever the code below the page can say by a code, the Chinese page has words for."""

import ast
import re
import tomllib
from collections import Counter
from pathlib import Path
from string import Formatter
from typing import get_args

from lowtide import __file__ as package
from lowtide.config.builtin import BUILTINS
from lowtide.config.model import ModelConfig
from lowtide.config.settings import Settings
from lowtide.core.events import Cause, FoldReason, Stage
from lowtide.plugins.permissions import Excess
from lowtide.web import fields, forms
from lowtide.web.phrasebook import chinese, entries

SOURCE = Path(package).parent
# Never on the page.
ELSEWHERE = ("gateway", "terminal", "acp", "cli", "api", "mirror", "demo", "setup_questions.py")
TABLES = dict.fromkeys(("tell", "warn", "_warn", "Notice"), "notices") | {"Question": "questions"}


def coded_calls():
    """The table, the code and the names of the values of each call that states a code."""
    for file in SOURCE.rglob("*.py"):
        text = file.read_text()
        if set(file.relative_to(SOURCE).parts) & set(ELSEWHERE) or not (
            "code=" in text or "SettingsError(" in text
        ):
            continue
        for call in (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)):
            name = getattr(call.func, "attr", getattr(call.func, "id", ""))
            given = {keyword.arg: keyword.value for keyword in call.keywords}
            code = call.args[2] if name == "SettingsError" and call.args[2:] else given.get("code")
            if isinstance(getattr(code, "value", None), str) and code.value != "expected":
                names = {key.value for key in getattr(given.get("values"), "keys", ())}
                yield TABLES.get(name, "errors"), code.value, {*given, *names, "english"}


def test_every_code_has_chinese_that_uses_only_its_values():
    calls, wrong = list(coded_calls()), []
    assert len(calls) > 50
    for table, code, values in calls:
        text = chinese(table).get(code)
        if text is None or not {part[1] for part in Formatter().parse(text) if part[1]} <= values:
            wrong.append((table, code))
    assert not wrong


def test_every_answer_of_a_command_has_chinese_with_the_same_values():
    def values(text):
        return {part[1:3] for part in Formatter().parse(text) if part[1]}

    texts = (text for file in SOURCE.rglob("*.py") if "Phrase(" in (text := file.read_text()))
    calls = (node for text in texts for node in ast.walk(ast.parse(text)))
    said = {
        call.args[0].value: values(call.args[0].value)
        for call in calls
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "Phrase"
        if len(call.args) == 1 and isinstance(call.args[0], ast.Constant)
    }
    assert {english: values(text) for english, text in chinese("answers").items()} == said


def test_every_cause_has_chinese():
    causes = set(get_args(Cause)) - {"error", "withdrawn"}  # the first is its message alone
    assert not {c for c in causes - chinese("errors").keys() if f"cause-{c}" not in entries()}
    wanted = {f"fold-{reason}" for reason in get_args(FoldReason)}
    wanted |= {f"stage-{stage}" for stage in get_args(Stage)}
    for cause in set(get_args(Excess)) - {"other"}:  # which is a plugin's own
        wanted |= {f"reason-{cause}", f"scope-{cause}"}
    assert not wanted - chinese("narration").keys()


def test_every_setting_and_command_is_described_in_chinese(tmp_path, lowtide):
    settings, wanted = Settings(home=tmp_path, environment={}), set(BUILTINS)
    for row in BUILTINS:
        wanted |= {f"{row}/{f.key}" for f in forms.form(settings, row).fields if f.description}
    wanted |= {f"model/{f.key}" for f in fields.fields_of(ModelConfig, {}, ()) if f.description}
    commands = re.findall(r"^/[\w-]+", lowtide.run("/help").stdout, re.MULTILINE)
    assert not sorted({*wanted, *commands} - chinese("descriptions").keys())


def test_no_phrase_hides_another():
    files = [*SOURCE.glob("web/phrases/*.toml"), SOURCE / "insight/phrases.toml"]
    keys = Counter(key for file in files for key in tomllib.loads(file.read_text()))
    assert not [key for key, times in keys.items() if times > 1]
