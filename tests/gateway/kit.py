"""A gateway on a real port in this process, and small agents that talk as the real clients do."""

import asyncio
import json
import re
import time
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from threading import Event, Thread

import httpx2
from scripted import Say, call
from work import prose

from lowtide.config.settings import Settings
from lowtide.gateway import server as serving
from lowtide.gateway.app import GatewayApp
from lowtide.gateway.gateway import Gateway
from lowtide.gateway.stores import ready, store_at
from lowtide.mirror.recalling import UNANSWERED
from lowtide.store import log

RULE = "Never touch the harbour wall."
KEY = "sk-first-caller-0123456789"
RECALL = "mcp__lowtide__recall"
MARK = {"type": "ephemeral"}
HTTP = httpx2.Client(trust_env=False, timeout=60, verify=False)  # loopback, and no TLS


def looks(steps, size=1500, tag="rock", **say):
    return [Say(calls=[call("look", name=f"{tag}{n}", size=size)], **say) for n in range(steps)]


def breaks(server):
    """How many steps did not extend the one before. A cache mark may move."""
    answered = (seen for seen in server.steps if seen.status == 200)
    sent = [[replace(each, marked=False) for each in seen.messages] for seen in answered]
    return sum(new[: len(old)] != old for old, new in pairwise(sent))


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def metric(url, name, label=None):
    line = (
        rf'^lowtide_{name}(?:_total)?{{\w+="{label}"}}' if label else rf"^lowtide_{name}(?:_total)?"
    )
    found = re.search(line + r" (\S+)$", HTTP.get(f"{url}/metrics").text, re.M)
    return float(found[1]) if found else 0


class Running:
    def __init__(self, home, upstream, store=None, token=None, **options):
        self.home, self.notices, self._up = home, [], Event()
        work = self._serve(upstream, store, token, options)
        self._thread = Thread(target=asyncio.run, args=[work], daemon=True)
        self._thread.start()
        assert self._up.wait(30)

    async def _serve(self, upstream, store, token, options):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        logs = await ready(store_at(store, self.home))
        self.gateway = Gateway(
            Settings(home=self.home), logs, {"": upstream}, tell=self.notices.append, **options
        )
        with serving.listen("127.0.0.1", 0) as listener:
            self.url = serving.url_of(listener)
            async with serving.serving(GatewayApp(self.gateway, token), listener, grace=1):
                self._up.set()
                await self._stop.wait()
        await self.gateway.aclose()

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()

    def metric(self, name, label=None):
        return metric(self.url, name, label)

    @property
    def logs(self):
        return sorted(self.home.glob("sessions/gw-*/log.jsonl"))

    def events(self, kind=object):
        return [event for path in self.logs for event in log.read(path) if isinstance(event, kind)]


class Agent:
    """Keeps its whole history and sends it each time. `urls` are taken in turn."""

    def __init__(self, *urls, headers=None, recall=True, model="scripted", **fields):
        self.urls, self.history, self.fields = [*urls], [], {"model": model, **fields}
        self.headers = {"authorization": f"Bearer {KEY}", "x-session-id": "one", **(headers or {})}
        self.tools = ["look", RECALL] if recall else ["look"]
        self.sent = []  # each body, as bytes
        self.before_step = lambda: None

    def post(self, body=None, headers=None):
        self.urls.append(url := self.urls.pop(0))
        self.sent.append(json.dumps(body or self.body()).encode())
        given = {name: value for name, value in (self.headers | (headers or {})).items() if value}
        return HTTP.post(url + self.path, content=self.sent[-1], headers=given)

    def turn(self, prompt):
        self.history.append(self.user(prompt))
        while self.step():
            pass

    def step(self):
        self.before_step()
        response = self.post()
        assert response.status_code == 200, response.text
        calls = self.take(response.json())
        self.history += self.results([(id, self.run(name, given)) for id, name, given in calls])
        return calls

    def run(self, name, given):
        return prose(given["name"], given["size"]) if name == "look" else UNANSWERED

    def user(self, prompt):
        return {"role": "user", "content": prompt}


class Chat(Agent):
    path = "/v1/chat/completions"

    def body(self):
        tools = [{"type": "function", "function": {"name": name}} for name in self.tools]
        messages = [{"role": "system", "content": "You survey shores."}, *self.history]
        return {"messages": messages, "tools": tools, "max_tokens": 1024, **self.fields}

    def take(self, answer):
        self.history.append(message := answer["choices"][0]["message"])
        made = [(each["id"], each["function"]) for each in message.get("tool_calls", ())]
        return [(id, asked["name"], json.loads(asked["arguments"])) for id, asked in made]

    def results(self, pairs):
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in pairs]


class Messages(Agent):
    """Marks its last message for the cache, which makes a string a list of blocks for a while."""

    path = "/v1/messages?beta=true"

    def body(self):
        last = deepcopy(self.history[-1])
        if isinstance(last["content"], str):
            last["content"] = [{"type": "text", "text": last["content"]}]
        last["content"][-1]["cache_control"] = MARK
        return {
            "system": [{"type": "text", "text": "You survey shores.", "cache_control": MARK}],
            "messages": [*self.history[:-1], last],
            "tools": [{"name": name, "input_schema": {}} for name in self.tools],
            "max_tokens": 1024,
            **self.fields,
        }

    def take(self, answer):
        self.history.append({"role": "assistant", "content": answer["content"]})
        uses = (block for block in answer["content"] if block["type"] == "tool_use")
        return [(use["id"], use["name"], use["input"]) for use in uses]

    def results(self, pairs):
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in pairs]
        return [{"role": "user", "content": blocks}] if blocks else []


class Responses(Agent):
    path = "/v1/responses"

    def body(self):
        tools = [{"type": "function", "name": name} for name in self.tools]
        given = {"instructions": "You survey shores.", "input": self.history, "tools": tools}
        return {**given, "store": False, **self.fields}

    def take(self, answer):
        self.history += answer["output"]
        made = (item for item in answer["output"] if item["type"] == "function_call")
        return [(each["call_id"], each["name"], json.loads(each["arguments"])) for each in made]

    def results(self, pairs):
        return [
            {"type": "function_call_output", "call_id": id, "output": text} for id, text in pairs
        ]


AGENTS = [Chat, Messages, Responses]
