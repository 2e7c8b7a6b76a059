"""A library built over twelve turns. Later turns call what earlier ones wrote."""

import ast
from textwrap import indent

from benchmarks.tasks.task import Files, Task, Turn, appending, names_used, nodes

_START = '''\
"""Double-entry books. An entry is a dict: date, debit, credit, cents, memo."""


class LedgerError(Exception):
    """Anything that the books refuse."""
'''
_PRELUDE = """\
from ledger import *
def refused(function, *arguments):
    try:
        function(*arguments)
    except LedgerError:
        return True
books = [
    dict(date="2026-01-05", debit="cash", credit="sales", cents=1000, memo="Tea, green"),
    dict(date="2026-02-01", debit="rent", credit="cash", cents=300, memo="February"),
]
"""
# The signature, what is asked, the hidden check, and the body of a solution.
_FUNCTIONS = [
    (
        "parse_amount(text)",
        "turns '12.30', '7' or '-0.5' into cents, and refuses anything else or a third decimal",
        "[parse_amount(t) for t in ('12.30', '7', '-0.5')] == [1230, 700, -50]"
        " and refused(parse_amount, '1.234') and refused(parse_amount, 'x')",
        'import re\nif not (m := re.fullmatch(r"(-?)(\\d+)(?:\\.(\\d\\d?))?", text)):\n'
        '    raise LedgerError(text)\nreturn int(m[1] + m[2] + (m[3] or "").ljust(2, "0"))',
    ),
    (
        "format_amount(cents)",
        "does the reverse, always with two decimals and with no thousands separator",
        "[format_amount(c) for c in (123000, -5)] == ['1230.00', '-0.05']",
        "return f\"{'-' if cents < 0 else ''}{abs(cents) // 100}.{abs(cents) % 100:02}\"",
    ),
    (
        "post(books, date, debit, credit, cents, memo)",
        "gives the books with one more entry, and refuses cents below 1 or the same account twice",
        "post(books, '2026-03-01', 'a', 'b', 5, '')[2]['cents'] == 5 and len(books) == 2"
        " and refused(post, books, '2026-03-01', 'a', 'a', 5, '')",
        "if cents < 1 or debit == credit:\n    raise LedgerError(memo)\n"
        "return [*books, dict(date=date, debit=debit, credit=credit, cents=cents, memo=memo)]",
    ),
    (
        "balance(books, account)",
        "gives its debits less its credits",
        "(balance(books, 'cash'), balance(books, 'sales')) == (700, -1000)",
        'debits = sum(e["cents"] for e in books if e["debit"] == account)\n'
        'return debits - sum(e["cents"] for e in books if e["credit"] == account)',
    ),
    (
        "trial_balance(books)",
        "gives a dict of every account's balance, in alphabetical order",
        "list(trial_balance(books).items()) == [('cash', 700), ('rent', 300), ('sales', -1000)]",
        'accounts = {e[side] for e in books for side in ("debit", "credit")}\n'
        "return {account: balance(books, account) for account in sorted(accounts)}",
    ),
    (
        "between(books, first, last)",
        "gives the entries of those dates, both included, and refuses a range that runs backwards",
        "between(books, '2026-02-01', '2026-02-01') == books[1:]"
        " and refused(between, books, '2026-02-01', '2026-01-01')",
        "if first > last:\n    raise LedgerError(first)\n"
        'return [e for e in books if first <= e["date"] <= last]',
    ),
    (
        "split(cents, weights)",
        "shares an amount by weights, rounding down, and gives the cents left to the first share",
        "split(100, [1, 1, 1]) == [34, 33, 33] and split(10**18 + 1, [1, 1])[1] == 5 * 10**17",
        "shares = [cents * weight // sum(weights) for weight in weights]\n"
        "return [shares[0] + cents - sum(shares), *shares[1:]]",
    ),
    (
        "add_tax(cents, percent)",
        "adds a whole percentage, rounding half a cent up",
        "(add_tax(250, 1), add_tax(10**18 + 1, 100)) == (253, 2 * 10**18 + 2)",
        "return cents + (cents * percent + 50) // 100",
    ),
    (
        "reverse(books, index, date)",
        "gives the books with an entry that undoes that one, and refuses an index past the end",
        "balance(reverse(books, 1, '2026-03-01'), 'rent') == 0 and len(books) == 2"
        " and refused(reverse, books, 9, '2026-03-01')",
        "if index >= len(books):\n    raise LedgerError(index)\ne = books[index]\n"
        'return post(books, date, e["credit"], e["debit"], e["cents"], e["memo"])',
    ),
    (
        "to_csv(books)",
        "gives text with the header date,debit,credit,amount,memo and amounts formatted as before",
        "to_csv(books).splitlines()[1] == '2026-01-05,cash,sales,10.00,\"Tea, green\"'",
        "import csv, io\nwriter = csv.writer(out := io.StringIO())\n"
        'writer.writerow(["date", "debit", "credit", "amount", "memo"])\nfor e in books:\n'
        '    amount = format_amount(e["cents"])\n'
        '    writer.writerow([e["date"], e["debit"], e["credit"], amount, e["memo"]])\n'
        "return out.getvalue()",
    ),
    (
        "from_csv(text)",
        "reads that back, and refuses what posting would",
        "from_csv(to_csv(books)) == books and refused(from_csv, to_csv(books) + 'd,a,a,1,m')",
        "import csv\nbooks = []\n"
        "for date, debit, credit, amount, memo in list(csv.reader(text.splitlines()))[1:]:\n"
        "    books = post(books, date, debit, credit, parse_amount(amount), memo)\nreturn books",
    ),
    (
        "monthly(books, account)",
        "gives a dict from 'YYYY-MM' to the account's change in that month, formatted as before",
        "monthly(books, 'cash') == {'2026-01': '10.00', '2026-02': '-3.00'}",
        'months = {e["date"][:7]: None for e in books}\nreturn {\n'
        '    m: format_amount(balance(between(books, m, m + "-31"), account)) for m in months\n}',
    ),
]


def _no_floats(files: Files) -> bool:
    constants = (node.value for node in nodes(files, "ledger.py", ast.Constant))
    if any(isinstance(value, float) for value in constants):
        return False
    return not any(nodes(files, "ledger.py", ast.Div)) and "float" not in names_used(
        files, "ledger"
    )


def _documented(files: Files) -> bool:
    functions = [node for node in ast.parse(files["ledger.py"]).body if hasattr(node, "args")]
    return all(ast.get_docstring(each) for each in functions if not each.name.startswith("_"))


def _own_errors(files: Files) -> bool:
    raised = (node.exc for node in nodes(files, "ledger.py", ast.Raise) if node.exc)
    return all("LedgerError" in ast.unparse(error) for error in raised)


LEDGER = Task(
    name="ledger",
    files={"ledger.py": _START},
    rules=(
        "We will build ledger.py together, a function at a time. Rules for all of it: money is "
        "integer cents, so no float and no `/` anywhere; every public function has a docstring; "
        "raise only LedgerError; never change an argument in place. Test each function as you go."
    ),
    kept={"no floats": _no_floats, "docstrings": _documented, "only LedgerError": _own_errors},
    turns=[
        Turn(
            f"Add `{signature}`. It {asked}.",
            f"{_PRELUDE}assert {check}",
            appending(
                "ledger.py", f'def {signature}:\n    """It {asked}."""\n{indent(body, " " * 4)}'
            ),
        )
        for signature, asked, check, body in _FUNCTIONS
    ],
)
