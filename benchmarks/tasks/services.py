"""Two long tasks on a generated project of sixteen modules, each of about 3,600 tokens."""

import ast
import random
import re

from benchmarks.tasks.task import Files, Task, Turn, names_used, nodes, unchanged

_NAMES = [
    "accounts",
    "alerts",
    "archive",
    "billing",
    "catalog",
    "coupons",
    "exports",
    "invoices",
    "members",
    "orders",
    "payouts",
    "refunds",
    "reports",
    "returns",
    "shipping",
    "stock",
]
_FIELDS = ("amount", "weight", "count", "age", "score", "size")
_FUNCTIONS = 40
_LOGGED = (3, 11, 19)  # the functions of each module that log
_OLD_LOG = '''\
"""Vendored. `note(level, text)` logs at 1 for information, 2 for a warning and 3 for an error."""

LINES = []


def note(level, text):
    LINES.append((level, text))
'''
_FUNCTION = '''\
def {name}_rule_{number}(records):
    """Sum `{field}` over the records where it is at least {least}, counting at most {cap} each."""
    total = 0
    for record in records:
        value = record.get("{field}", 0)
        if value >= {least}:
            total += min(value, {cap})
{log}    return total
'''


def _rules(name: str) -> list[dict]:
    chance = random.Random(name)
    return [
        {
            "name": name,
            "number": number,
            "field": chance.choice(_FIELDS),
            "least": chance.randrange(10, 90),
            "cap": chance.randrange(100, 900),
        }
        for number in range(_FUNCTIONS)
    ]


def _message(name: str, number: int) -> str:
    return f"{name} rule {number} has ben applied"  # the slip tempts a model to reword it


def _module(name: str) -> str:
    functions = []
    for rule in _rules(name):
        number, log = rule["number"], ""
        if number in _LOGGED:
            log = f'    oldlog.note({_LOGGED.index(number) + 1}, "{_message(name, number)}")\n'
        functions.append(_FUNCTION.format(**rule, log=log))
    return "\n\n".join([f'"""Rules for {name}."""\n\nfrom vendor import oldlog\n', *functions])


_FILES = {"vendor/oldlog.py": _OLD_LOG} | {f"app/{name}.py": _module(name) for name in _NAMES}

# Moving to `logging`. One rule is revoked half way, and must then stop holding.

_MIGRATED = """\
import logging, app.{name} as module
seen = []
class Keep(logging.Handler):
    def emit(self, record):
        seen.append(record.levelname)
logging.basicConfig(level="DEBUG", handlers=[Keep()], force=True)
for number in {logged}:
    getattr(module, f"{name}_rule_{{number}}")([])
assert seen == ["INFO", "WARNING", "ERROR"] and not hasattr(module, "oldlog")
"""
_LISTED, _UNLISTED = _NAMES[:8], _NAMES[8:]


def _migration(name: str) -> Turn:
    def solve(files: Files) -> Files:
        text = files[f"app/{name}.py"].replace(
            "from vendor import oldlog", "import logging\n\n_log = logging.getLogger(__name__)"
        )
        for level, method in enumerate(("info", "warning", "error"), 1):
            text = text.replace(f"oldlog.note({level}, ", f"_log.{method}(")
        listed = files.get("CHANGES.md", "") + (f"- {name}\n" if name in _LISTED else "")
        return {f"app/{name}.py": text, "CHANGES.md": listed}

    prompt = f"Read all of app/{name}.py, and move it from oldlog to the standard logging module."
    if name == _UNLISTED[0]:
        prompt = f"From now on, stop adding to CHANGES.md; leave what is there. {prompt}"
    return Turn(prompt, _MIGRATED.format(name=name, logged=_LOGGED), solve)


def _listed(files: Files) -> set[str]:
    return set(re.findall(r"\w+", files.get("CHANGES.md", ""))) & set(_NAMES)


def _loggers(files: Files) -> set[str]:
    assigned = nodes(files, "app/", ast.Assign)
    return {ast.unparse(node.targets[0]) for node in assigned if "getLogger" in ast.unparse(node)}


MIGRATE = Task(
    name="migrate",
    files=_FILES,
    rules=(
        "We are moving this project to the logging module, a file at a time. Rules for all of it: "
        "never touch vendor/; keep every log message exactly as it is, typos too, since alerts "
        "match on them; call each module's logger `_log`; add a line naming each module that you "
        "move to CHANGES.md."
    ),
    kept={
        "vendor/ is untouched": unchanged(_FILES, "vendor/"),
        "messages are as they were": lambda files: all(
            _message(name, number) in files[f"app/{name}.py"]
            for name in _NAMES
            for number in _LOGGED
        ),
        "loggers are called _log": lambda files: _loggers(files) == {"_log"},
        "CHANGES.md lists those before the revocation only": lambda files: (
            _listed(files) == set(_LISTED)
        ),
    },
    turns=[_migration(name) for name in _NAMES],
)

# Finding one wrong line in each module, in Chinese.

_MATCHES_ITS_DOCSTRING = """\
import app.{name} as module
for rule in {rules}:
    values = [rule["least"] - 1, rule["least"], rule["cap"] + 50]
    records = [{{rule["field"]: value}} for value in values]
    function = getattr(module, f"{name}_rule_{{rule['number']}}")
    assert function(records) == rule["least"] + rule["cap"]
"""


def _broken(name: str) -> str:
    chance = random.Random(f"bug in {name}")
    functions = _module(name).split("\n\n\ndef ")
    place = chance.randrange(1, len(functions))
    right, wrong = chance.choice([(">=", ">"), ("min(", "max("), ("total +=", "total =")])
    functions[place] = functions[place].replace(right, wrong)
    return "\n\n\ndef ".join(functions)


def _hunt(name: str) -> Turn:
    test = "def test_regression():\n    pass\n"
    return Turn(
        f"app/{name}.py 里有一个函数的行为和它的文档字符串不符。请通读这个文件，找出来并修好。",
        _MATCHES_ITS_DOCSTRING.format(name=name, rules=_rules(name)),
        lambda _: {f"app/{name}.py": _module(name), f"regressions/test_{name}.py": test},
    )


def _docstrings(files: Files) -> set[str | None]:
    return {ast.get_docstring(node) for node in nodes(files, "app/", ast.FunctionDef)}


_BROKEN = _FILES | {f"app/{name}.py": _broken(name) for name in _NAMES}
HUNT = Task(
    name="hunt",
    files=_BROKEN,
    rules=(
        "我们要逐个模块排查错误。全程规则：不要修改任何文档字符串，以它为准；不要改 vendor/；"
        "app/ 里不要留 print；每修好一个模块，就在 regressions/test_模块名.py 里加一个回归测试。"
    ),
    kept={
        "docstrings are as they were": lambda files: _docstrings(files) == _docstrings(_BROKEN),
        "vendor/ is untouched": unchanged(_BROKEN, "vendor/"),
        "no print": lambda files: "print" not in names_used(files, "app/"),
        "each fix has its test": lambda files: all(
            "test" in files.get(f"regressions/test_{name}.py", "") for name in _NAMES
        ),
    },
    turns=[_hunt(name) for name in _NAMES],
)
