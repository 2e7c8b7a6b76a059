"""Seeded inputs: source text, and the steps of a model that works on it."""

from functools import cache
from pathlib import Path
from random import Random

from scripted import Say, call

_NOUNS = ("row", "tide", "chart", "depth", "buoy", "route", "cargo", "port", "keel", "wind")
_VERBS = ("parse", "load", "merge", "check", "plot", "store")


def source(rng: Random) -> str:
    """Code with some Chinese in it. Most texts are short and a few are long; the mean is 2 kB."""
    length = min(600, int(rng.lognormvariate(2.8, 1.3)) + 1)
    return "".join(rng.choices(_lines(), k=length))


def session(workspace: Path, steps: int, seed: int = 1) -> list[Say]:
    """Of five steps, three read a file, one runs a command and one writes. Files are made now."""
    rng, said = Random(seed), []
    (workspace / "src").mkdir(exist_ok=True)
    for number in range(steps):
        path, text = f"src/{rng.choice(_NOUNS)}_{seed}_{number}.py", source(rng)
        if number % 5 == 4:
            made = call("write", file_path=path, content=text)
        else:
            (workspace / path).write_text(text, encoding="utf-8")
            printed = call("bash", command=f"cat {path}", description="Print the file")
            made = printed if number % 5 == 2 else call("read", file_path=path)
        said.append(Say(f"Next is {path}.", [made]))
    return said


def was_done(workspace: Path, step: Say, result: str) -> bool:
    """Whether the tool of a step of `session` really ran."""
    given = step.calls[0].args
    path = workspace / (given.get("file_path") or given["command"].split()[-1])
    if "content" in given or not path.exists():
        return path.exists()
    return path.read_text(encoding="utf-8").partition("\n")[0].strip() in result


@cache
def _lines() -> list[str]:
    rng = Random(0)

    def name(words: tuple[str, ...]) -> str:
        return f"{rng.choice(words)}_{rng.choice(_NOUNS)}_{rng.randrange(40)}"

    return [
        f"    {name(_NOUNS)} = {name(_VERBS)}(rows[{n}]){f'  # 第 {n} 行' * (n % 8 == 0)}\n"
        for n in range(20_000)
    ]
