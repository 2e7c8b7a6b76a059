"""The server's script, its records and its life."""

import socket
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from itertools import count as counter
from threading import Event, Lock, Thread

from scripted.handler import Handler
from scripted.rules import Cache, overflow_text, violations
from scripted.seen import CHAT, Message
from scripted.steps import Fail, Say

KEY = "sk-scripted-0123456789"
SUMMARY = """\
## Goal
Carry out the user's request in this workspace, keeping to the conventions of the code that is
already there, and check the result before reporting back.

## Files changed
The files that were read and edited are those that the tool calls name. No change was made outside
the workspace, and nothing was deleted.

## Errors
One command failed at first because it was run from the wrong folder. It passed when run again
from the project's root. No error is still open.

## Decisions
Make small edits instead of rewriting whole files, so that each step is easy to review. Read a
file before changing it. Leave unrelated code alone, even where it could be tidied.

## Next steps
Go on with the latest request from where the work stopped, run the relevant tests once the edits
are complete, and then tell the user briefly what changed and why."""


class Server:
    """Options:

    window    prompt plus `max_tokens` must fit in it
    overflow  how that is refused: a key of `OVERFLOWS` or a `Fail`; by default, as the dialect does
    truncate  accept any size, and report no more than the window, as Ollama does
    max_body  answer a body of more bytes with a bare 413
    usage     "real", "zero" or "missing"
    key       refuse any other key with a 401
    thinking  want `reasoning_content` on every assistant message, as DeepSeek does
    advertise the window that `/models` tells: True for the real one, a number, or False
    keep      False drops each request's `body` and `messages` once it is answered
    cache_ttl seconds after the start of its last use at which a cache entry goes; None for never
    clock     tells the time for that, in seconds

    `pages` maps further GET paths to JSON. `cache.clear()` makes the cache cold.
    """

    def __init__(
        self,
        window=32768,
        *,
        overflow=None,
        truncate=False,
        max_body=None,
        usage="real",
        key=None,
        thinking=False,
        advertise=True,
        keep=True,
        fallback="Done.",
        summary=SUMMARY,
        renewal=None,
        cache_ttl=None,
        clock=time.time,
    ):
        self.renewal = renewal or Say(finish="length")
        self.cache_ttl, self.clock = cache_ttl, clock
        self.window, self.overflow, self.truncate = window, overflow, truncate
        self.max_body, self.usage, self.key, self.thinking = max_body, usage, key, thinking
        self.advertise, self.keep, self.fallback, self.summary = advertise, keep, fallback, summary
        self.requests, self.violations, self.overflows = [], [], []
        self.pages = {}
        self.cache = Cache()
        self.connections = 0
        self.stopping = Event()
        self._script = deque()
        self._names = {"scripted"}
        self._reasoned = set()
        self._ids = counter(1)
        self._lock = Lock()
        self._open = set()
        self._crashes = []

    def __enter__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._acceptor = Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        with socket.socket() as waker:  # closing the listener would not end its `accept`
            waker.connect(self._listener.getsockname())
            self._acceptor.join()
        self._listener.close()
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._crashes:
            raise self._crashes[0]

    def model(self, provider=CHAT, id="scripted", **config):
        """An entry for `models` in the settings. None leaves a key out."""
        self._names.add(config.get("model") or id)
        config = {
            "baseURL": f"{self.url}/v1",
            "apiKey": self.key or KEY,
            "contextWindow": self.window,
            "maxOutputTokens": min(self.window // 8, 65536),
            "prices": {"input": 0.3, "cacheRead": 0.006, "output": 1.2},
            **config,
        }
        given = {name: value for name, value in config.items() if value is not None}
        return {"id": id, "provider": provider, "config": given}

    def script(self, *steps):
        self._script.extend(steps)

    @property
    def steps(self):
        return [seen for seen in self.requests if not (seen.compaction or seen.renewal)]

    @property
    def summaries(self):
        return [seen for seen in self.requests if seen.compaction]

    @property
    def renewals(self):
        return [seen for seen in self.requests if seen.renewal]

    def page(self, path):
        if path in self.pages or not (path.endswith("/models") and self.advertise):
            return self.pages.get(path)
        window = self.window if self.advertise is True else self.advertise
        return {"data": [{"id": name, "max_model_len": window} for name in sorted(self._names)]}

    def receive(self, seen, data):
        """Record a request, and choose the step that answers it."""
        with self._lock:
            try:
                seen.read(data)
                wrong = next(violations(seen, self._reasoned, self.thinking), None)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                wrong = f"Failed to deserialize the JSON body: {error!r}"
            self.requests.append(seen)
            if refusal := self._refusal(seen, wrong):
                return refusal
            self.cache.serve(seen, self.clock(), self.cache_ttl)
            if seen.renewal:
                return self.renewal
            if not seen.compaction:
                return self._script.popleft() if self._script else self.fallback
            if not isinstance(self.summary, list):
                return self.summary
            step, *rest = self.summary
            self.summary = rest or [step]
            return step

    def consult(self, function, seen):
        try:
            return function(seen)
        except Exception as error:
            self._crashes.append(error)
            return Fail(400, f"The script raised {type(error).__name__}")

    def complete(self, seen, say):
        """`say` with an id for each call, and its usage."""
        calls = [
            replace(made, id=f"call_{next(self._ids)}") if made.id is None else made
            for made in say.calls
        ]
        if say.reasoning:
            self._reasoned.update((seen.model, made.id) for made in calls)
        prompt = min(seen.tokens, self.window)
        usage = {
            "input": prompt,
            "output": Message("assistant", [say.text], calls, reasoning=say.reasoning).tokens,
            "cached": min(seen.cached, prompt),
            "written": min(seen.written, max(0, prompt - seen.cached)),
        }
        mode = self.usage if say.usage is ... else say.usage
        if isinstance(mode, dict):
            usage |= ({"cached": 0, "written": 0} if "input" in mode else {}) | mode
        elif mode != "real":
            usage = dict.fromkeys(usage, 0) if mode == "zero" else None
        return replace(say, calls=calls), usage

    def _refusal(self, seen, wrong):
        bearer = seen.headers.get("authorization", "").removeprefix("Bearer ")
        given = seen.headers.get("x-api-key", bearer)
        if self.key and given != self.key:
            return Fail(401, f"Authentication Fails, Your api key: {given} is invalid")
        if self.max_body and seen.size > self.max_body:
            self.overflows.append(seen)
            return Fail(413)
        if wrong:
            self.violations.append(wrong)
            return Fail(400, wrong)
        if self.truncate or seen.tokens + (seen.max_tokens or 0) <= self.window:
            return None
        self.overflows.append(seen)
        if isinstance(self.overflow, Fail):
            return self.overflow
        return Fail(400, overflow_text(self.overflow, seen, self.window))

    def _accept(self):
        while True:
            connection, address = self._listener.accept()
            if self.stopping.is_set():
                connection.close()
                return
            self.connections += 1
            self._open.add(connection)
            Thread(target=self._serve, args=(connection, address), daemon=True).start()

    def _serve(self, connection, address):
        try:
            with connection, suppress(OSError):  # a client may hang up at any moment
                Handler(connection, address, self)
        except Exception as error:
            self._crashes.append(error)
        finally:
            self._open.discard(connection)
