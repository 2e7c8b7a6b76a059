"""kill -9 at seeded moments. `python -m benchmarks kill` does the same 200 times."""

import os
import select
import time
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random
from threading import Event

from scripted import SUMMARY, Drip, Say, call
from work import a_read

from lowtide.context.view import View
from lowtide.core.events import Reply, Result, Rewrite, User
from lowtide.store import log, view_cache

# Each moment, and how many seconds after its first sign the kill may come.
MOMENTS = {"start-up": 0.15, "stream": 0.03, "tool": 0.03, "spill": 0.05, "compaction": 0.03}
_FULL_ACCESS = ("--permission-mode", "full-access")
# Whatever a command starts holds the pipe open, so the pipe's end shows that all have gone.
_HOLD = "exec 9>alive; sleep 8 & "


class Killer:
    """Kills one session again and again. `faults` counts what went wrong, by kind."""

    def __init__(self, lowtide, seed):
        self.lowtide, self.server, self._rng = lowtide, lowtide.server, Random(seed)
        self.faults, self.acknowledged = Counter(), set()
        self._numbers, self._before = count(), 0  # ordinary steps before the moment comes
        self._moment, self._reached = None, Event()
        lowtide.configure(window=16_000)
        os.mkfifo(lowtide.workspace / "alive")
        self.server.fallback, self.server.summary = self._step, self._summary
        lowtide.run("Begin.")

    def kill_and_resume(self, moment):
        rng, first = self._rng, len(self.server.requests)
        alive = os.open(self.lowtide.workspace / "alive", os.O_RDONLY | os.O_NONBLOCK)
        self._moment, self._reached, self._before = moment, Event(), rng.randrange(4)
        mode = rng.choice([_FULL_ACCESS, ()])
        process = self.lowtide.start("run", "--continue", *mode, f"Task {next(self._numbers)}.")
        assert moment == "start-up" or self._reached.wait(30), f"no {moment} came"
        time.sleep(rng.uniform(0, MOMENTS[moment]))
        process.kill()
        assert process.wait() == -9, process.stderr.read()
        self.lowtide.stop()
        self._moment = None
        self.lowtide.run(f"Task {next(self._numbers)}.", "--continue")
        self.faults["child left"] += _is_held(alive)
        os.close(alive)
        self._check(self.server.requests[first:])

    def _check(self, requests):
        """A request acknowledges every prompt, call and result that it holds."""
        path = self.lowtide.log
        events = list(log.read(path))
        spills = [event.spill for event in events if isinstance(event, Result) and event.spill]
        self.faults["spill cut short"] = sum(Path(s.path).stat().st_size != s.size for s in spills)
        for message in (message for seen in requests for message in seen.messages):
            self.acknowledged.update(("call", made.id, made.arguments) for made in message.calls)
            if message.role == "tool":
                self.acknowledged.add(("result", message.call_id, message.text))
            elif message.role == "user" and message.text.startswith("Task "):
                self.acknowledged.add(("prompt", message.text))
        self.faults["step lost"] = len(self.acknowledged - {*_logged(events)})
        self.faults["invalid request"] = len(self.server.violations + self.server.overflows)
        whole = [event.seq for event in events] == list(range(1, len(events) + 1))
        self.faults["resumed wrongly"] += not whole or view_cache.load(path) != View.of(events)

    def _step(self, _):
        moment, rng = self._moment, self._rng
        if moment is None:
            return "Done."
        self._before -= 1
        if self._before >= 0 or moment in ("start-up", "compaction"):
            return Say(calls=[a_read(self.lowtide, rng.randrange(200, 1500)) for _ in range(2)])
        self._reached.set()
        if moment == "stream":
            return Drip(Say("Reading on. " * 20, [a_read(self.lowtide, 300)]), 0.003)
        work = "sleep 0.01; echo" if moment == "tool" else "seq"
        return Say(calls=[call("bash", command=f"{_HOLD}{work} {rng.randrange(10**5, 10**6)}")])

    def _summary(self, _):
        if self._moment == "compaction":
            self._reached.set()
        return Drip(SUMMARY, 0.002)


def _logged(events):
    """Results count by their text: resuming gives a call that lost its result another one."""
    for event in events:
        match event:
            case User():
                yield "prompt", event.text
            case Reply():
                yield from (("call", made.id, made.arguments) for made in event.calls)
            case Result():
                yield from (("result", event.call, text) for text in (event.text, event.original))
            case Rewrite():
                yield from (("result", events[e.seq - 1].call, e.text) for e in event.edits)


def _is_held(pipe):
    try:
        return os.read(pipe, 1) != b""
    except BlockingIOError:  # a writer has it open, and gets two seconds to go
        return not select.select([pipe], [], [], 2)[0]


def test_kill_at_any_moment_loses_no_step_and_leaves_no_child(lowtide):
    killer = Killer(lowtide, seed=1)
    for moment in [*MOMENTS, "tool", "spill", "compaction"]:
        killer.kill_and_resume(moment)
    assert not +killer.faults
    assert len(killer.acknowledged) > 30
