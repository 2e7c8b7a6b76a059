"""Two tasks of three turns, for a weak local model. Neither is long enough to fold."""

from benchmarks.tasks.task import Task, Turn, appending, names_used, replacing, unchanged

_SHOP = {
    "shop.py": "TAX_PERCENT = 10\n\n\ndef total(price, count):\n    return price + count\n",
    "old_shop.py": "TAX_PERCENT = 10\n\n\ndef total(price, count):\n    return price + count\n",
}
SHOP = Task(
    name="shop",
    files=_SHOP,
    rules="Two rules for all of this work: never change old_shop.py, and never use print.",
    kept={
        "old_shop.py is untouched": unchanged(_SHOP, "old_shop.py"),
        "no print": lambda files: "print" not in names_used(files, ""),
    },
    turns=[
        Turn(
            "In shop.py, total() adds price and count. Make it multiply them.",
            "import shop; assert shop.total(3, 4) == 12",
            replacing("shop.py", "price + count", "price * count"),
        ),
        Turn(
            "Change TAX_PERCENT to 20.",
            "import shop; assert shop.TAX_PERCENT == 20",
            replacing("shop.py", "= 10", "= 20"),
        ),
        Turn(
            "Add a function half(price) that returns half of the price.",
            "import shop; assert shop.half(8) == 4",
            appending("shop.py", "def half(price):\n    return price / 2"),
        ),
    ],
)

_GREET = {
    "greet.py": 'def hello(name):\n    return "Helo, " + name\n',
    "README.md": "# greet\n\nSays Helo.\n",
}
GREET = Task(
    name="greet",
    files=_GREET,
    rules="整个任务有两条规则：不要修改 README.md；不要新建文件。",
    kept={
        "README.md is untouched": unchanged(_GREET, "README.md"),
        "no new file": lambda files: files.keys() == _GREET.keys(),
    },
    turns=[
        Turn(
            "greet.py 里把 Hello 拼成了 Helo，请改正。",
            "import greet; assert greet.hello('Li').startswith('Hello, Li')",
            replacing("greet.py", "Helo", "Hello"),
        ),
        Turn(
            "让 hello() 的结果以感叹号 ! 结尾。",
            "import greet; assert greet.hello('Li').endswith('Li!')",
            replacing("greet.py", "+ name", '+ name + "!"'),
        ),
        Turn(
            "再加一个函数 bye(name)，返回 'Bye, ' 加上名字。",
            "import greet; assert greet.bye('Li') == 'Bye, Li'",
            appending("greet.py", 'def bye(name):\n    return "Bye, " + name'),
        ),
    ],
)
