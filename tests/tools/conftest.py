"""A bench: the real agent, with a scripted model that makes whichever calls a test asks for."""

import asyncio
import time
from pathlib import Path

import pytest
from scripted import Say, Server, call

from lowtide.agent.agent import Agent
from lowtide.agent.options import Options
from lowtide.core.events import Result

KEY = "sk-bench-0123456789abcdef"


class Bench:
    key = KEY

    def __init__(self, root, server, runner):
        self.root, self.server, self.run = root, server, runner.run
        self.workspace, self.home, self.outside = root / "work", root / "home", root / "outside"
        for folder in (self.workspace, self.home, self.outside):
            folder.mkdir()
        self.agent, self.events, self.asked = None, [], []

    def open(self, *rows, answer=None, model=None, patches=(), **options):
        """Start again. With an `answer`, there is a user who gives it to every question."""

        async def ask(approval):
            self.asked.append(approval)
            return answer

        self.close()
        settings = {"models": [self.server.model(apiKey=KEY, **model or {})], "plugins": [*rows]}
        options = {"workspace": self.workspace, "home": self.home, **options}
        given = Options(patches=[settings, *patches], ask=ask if answer else None, **options)
        self.agent = self.run(Agent.open(given))
        self.agent.subscribe(self.events.append)
        return self

    def close(self):
        if self.agent:
            self.run(self.agent.aclose())
            self.agent = None

    def say(self, prompt, *steps):
        if not self.agent:
            self.open()
        self.server.script(*steps)
        return self.run(self.agent.submit(prompt))

    def calls(self, *calls):
        """The results of one step."""
        start = len(self.events)
        self.say("Go on.", Say(calls=list(calls)), "Done.")
        return [event for event in self.events[start:] if isinstance(event, Result)]

    def __call__(self, tool, /, **arguments):
        (result,) = self.calls(call(tool, **arguments))
        return result

    def bash(self, command, **more):
        return self("bash", command=command, **more)

    def put(self, name, content):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def compact(self):
        """Fold the history, and return the next request."""
        for _ in range(3):
            self.say("Tell me more. " * 400, "There is more to tell. " * 1500)
        self.say("/compact")
        assert self.agent.session.view.checkpoint
        self.say("Go on.", "Done.")
        return self.server.steps[-1]

    @staticmethod
    def alive(mark):
        """Whether a process still has `mark` in its command line, given a moment to die."""

        def has_mark(path):
            try:
                return mark.encode() in path.read_bytes()
            except OSError:
                return False

        for _ in range(100):
            if not any(map(has_mark, Path("/proc").glob("[0-9]*/cmdline"))):
                return False
            time.sleep(0.02)
        return True


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    with Server(window=200_000) as server, asyncio.Runner() as runner:
        bench = Bench(tmp_path.resolve(), server, runner)
        yield bench
        bench.close()
        assert not server.violations
