"""Drives lowtide as a user does: the real command, or a real agent in this process."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from lowtide.agent.agent import Agent
from lowtide.agent.options import Options
from lowtide.store import log
from lowtide.store.sessions import Sessions

COMMAND = str(Path(sys.executable).with_name("lowtide"))


def _one_step_a_summary(host):
    host.on("before_step", lambda: host.engine.compactor.settle())


class Lowtide:
    """The home's settings name the scripted server. `configure` rewrites them."""

    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.home, self.workspace, self.user_home = (
            folder / "home",
            folder / "work",
            folder / "user",
        )
        for made in (self.home, self.workspace, self.user_home):
            made.mkdir(exist_ok=True)
        self._started = []
        self.configure()

    def configure(self, rows=None, *, window=None, models=None, **model):
        """`rows` maps an id to its config, or to False to disable it. `model` is its config."""
        if window:
            self.server.window = window
        plugins = [
            {"id": row, "disabled": True} if config is False else {"id": row, "config": config}
            for row, config in (rows or {}).items()
        ]
        models = models or [self.server.model(**{"maxRetries": 0, **model})]
        (self.home / "config.yml").write_text(json.dumps({"models": models, "plugins": plugins}))

    def __call__(self, *arguments, stdin=None, env=None, status=0):
        """Run the command to its end, and check its exit status unless `status` is None."""
        done = subprocess.run(
            [COMMAND, *map(str, arguments)],
            input=stdin or "",
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            **self._place(env),
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), (done.returncode, done.stderr)
        return done

    def run(self, task, *arguments, **options):
        """`lowtide run`, with full access unless the arguments name a mode."""
        return self(
            "run", "--permission-mode", "full-access", *arguments, "-", stdin=task, **options
        )

    def start(self, *arguments, env=None, **popen):
        """Start the command. It is killed when the test ends."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        if arguments[:1] == ("run",) and "-" not in arguments:
            pipes["stdin"] = subprocess.DEVNULL  # `run` would wait some seconds for a silent pipe
        command = [COMMAND, *map(str, arguments)]
        process = subprocess.Popen(command, text=True, **(pipes | popen), **self._place(env))
        self._started.append(process)
        return process

    @asynccontextmanager
    async def agent(self, *, in_step=True, **options):
        """A real agent in this process, with full access by default. `heard` has its events.

        With `in_step`, a background summary takes exactly one step, and so no test races with it.
        """
        if in_step:
            options["plugins"] = [*options.get("plugins", ()), _one_step_a_summary]
        heard = []
        given = {"workspace": self.workspace, "home": self.home, "permission_mode": "full-access"}
        async with await Agent.open(Options(**given | options), heard.append) as agent:
            agent.heard = heard
            yield agent

    @property
    def sessions(self):
        return Sessions(self.home, self.workspace.resolve())

    @property
    def log(self):
        """The path of the workspace's latest log."""
        return self.sessions.log_of(self.sessions.latest())

    def events(self, kind=object):
        return [event for event in log.read(self.log) if isinstance(event, kind)]

    def stop(self):
        for process in self._started:
            process.kill()
            with process:
                pass

    def _place(self, env):
        own = {"LOWTIDE_HOME": str(self.home), "HOME": str(self.user_home)}
        return {"cwd": self.workspace, "env": os.environ | own | (env or {})}
