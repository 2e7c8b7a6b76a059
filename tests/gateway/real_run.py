"""One real client through `lowtide wrap`: three turns, a subagent, folds and a recall.

test_clients.py runs this in a network namespace of its own, where there is nothing but the
scripted server: `python -m gateway.real_run CASE FOLDER`.
"""

import json
import os
import re
import socket
import subprocess
import sys
from itertools import count, pairwise
from pathlib import Path

from driver import COMMAND
from scripted import SUMMARY, Say, Server, ToolCall, call, formats, rules
from scripted.seen import MESSAGES, RESPONSES
from work import prose

from lowtide.core.events import Checkpoint, Rewind, User
from lowtide.store import log

RULE, STANDING = "Never touch the harbour wall.", "Build everything of oak."
DELEGATE, CHILD, ASK = "Have a helper look.", "Count the gulls.", "What was in the first file?"
FILES, KEY = 16, "sk-made-up-0123456789"
QUIET_DSH = ["session-telemetry-otel", "session-log-deepseek", "plugin-package-inventory-deepseek"]
_ids = count(1)


def claude(model):
    return {
        "model": model,
        "first": ["claude", "-p", "--model", model, "--permission-mode", "default"],
        "again": lambda home: ["-c"],
        "read": lambda path: call("Read", file_path=path),
        "delegate": call("Agent", description="gulls", prompt=CHILD, run_in_background=False),
        "recall": "mcp__lowtide__recall",
        "env": lambda url, home: {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
    }


def opencode(provider, model):
    return {
        "model": model,
        "first": ["opencode", "run", "-m", f"{provider}/{model}"],
        "again": lambda home: ["-c"],
        "read": lambda path: call("read", filePath=path),
        "delegate": call("task", description="gulls", prompt=CHILD, subagent_type="general"),
        "recall": "lowtide_recall",
        "env": lambda url, home: {
            f"{provider.upper()}_API_KEY": KEY,
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
        },
    }


def pi(provider, model):
    return {
        "model": model,
        "first": ["pi", "-p", "--provider", provider, "--model", model],
        "again": lambda home: ["-c"],
        "read": lambda path: call("read", path=path),
        "delegate": None,  # it has no subagents
        "recall": "mcp__lowtide__recall",
        "env": lambda url, home: {
            f"{provider.upper()}_API_KEY": KEY,
            "PI_OFFLINE": "1",
            "PI_TELEMETRY": "0",
        },
    }


def _script(path):
    asked = json.dumps({"cmd": f"cat {path}", "max_output_tokens": 9000})
    return ToolCall("exec", f"text((await tools.exec_command({asked})).output)")


CASES = {
    "claude-opus": claude("claude-opus-5-6"),
    "claude-sonnet-4": claude("claude-sonnet-4-6"),
    "codex": {
        "model": "gpt-6.3-astra",
        "first": ["codex", "exec", "--skip-git-repo-check", "-s", "danger-full-access"],
        "again": lambda home: ["resume", "--last"],
        "read": _script,
        "delegate": call("collaboration.spawn_agent", task_name="gulls", message=CHILD),
        "recall": "mcp__lowtide.recall",
        "env": lambda url, home: {"CODEX_API_KEY": KEY},
    },
    "opencode-messages": opencode("anthropic", "claude-sonnet-5-5"),
    "opencode-chat": opencode("deepseek", "deepseek-v4-pro"),
    "pi-messages": pi("anthropic", "claude-opus-5-5"),
    "pi-responses": pi("openai", "gpt-6.2-sol"),
    "dsh": {
        "model": "deepseek-flash",
        "first": ["dsh", "--profile", "headless", "--patch", "../quiet.yml"],
        "again": lambda home: ["--session-id", next(home.glob("sessions/*/session-*")).name],
        "read": lambda path: call("read", file_path=path),
        "delegate": call("subagent", description="gulls", prompt=CHILD),
        "recall": "mcp__lowtide__recall",
        "env": lambda url, home: {
            "DEEPSEEK_BASE_URL": url,
            "DEEPSEEK_API_KEY": KEY,
            "DSH_HOME": str(home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_PERMISSION_MODE": "danger-full-access",
        },
    },
}


class Messages(formats.Messages):
    def _message(self, seen, usage):
        """Claude Code joins replies that have one id."""
        return super()._message(seen, usage) | {"id": f"msg_{next(_ids)}"}


class Responses(formats.Responses):
    """Codex's tools are in namespaces, and `exec` takes free text."""

    def _items(self, say):
        for item, blank, deltas in super()._items(say):
            namespace, _, name = item.get("name", "").rpartition(".")
            if name == "exec":
                custom = {"type": "custom_tool_call", "input": item.pop("arguments")}
                yield item | custom | {"id": f"ctc_{item['call_id']}"}, {"input": ""}, []
            else:
                yield (
                    item | ({"name": name, "namespace": namespace} if namespace else {}),
                    blank,
                    deltas,
                )


def run(name, folder):
    case, home, work = CASES[name], folder / "user", folder / "work"
    for made in (home / ".codex", work, folder / "home"):
        made.mkdir(parents=True)
    (home / ".codex/config.toml").write_text("[analytics]\nenabled = false\n")
    (folder / "quiet.yml").write_text(
        json.dumps([{"id": id, "disabled": True} for id in QUIET_DSH])
    )
    for each in ("AGENTS.md", "CLAUDE.md"):
        (work / each).write_text(STANDING)
    for number in range(FILES):
        (work / f"f{number}.txt").write_text(prose(f"file{number}", 3000))
    reads = [Say(calls=[case["read"](f"{work}/f{n}.txt")], reasoning="Next.") for n in range(FILES)]
    turns = {
        RULE: reads,
        DELEGATE: [Say(calls=[case["delegate"]])] if case["delegate"] else [],
        ASK: [Say(calls=[call(case["recall"], query="file0 line 7 ")])],
    }
    pending, main = [], []

    def answer(seen):
        child = "x-openai-subagent" in seen.headers or RULE not in seen.text
        if child or not (seen.tools or "input" in seen.body):
            return "Seven gulls."
        main.append(seen)
        return pending.pop(0) if pending else "Done."

    with Server(1_000_000, fallback=answer) as server:
        model = {"id": case["model"], "config": {"baseURL": server.url, "contextWindow": 1_000_000}}
        model["config"]["prices"] = {"input": 2, "cacheRead": 0.1, "output": 10}
        planner = {"id": "context-planner", "config": {"maxContextTokens": 40_000}}
        (folder / "home/config.yml").write_text(
            json.dumps({"models": [model], "plugins": [planner]})
        )
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "LOWTIDE_HOME": str(folder / "home")}
        env |= {"DO_NOT_TRACK": "1", **case["env"](server.url, home)}
        for prompt, steps in turns.items():
            pending[:] = steps
            again = [] if prompt is RULE else case["again"](home)
            command = [COMMAND, "wrap", "--upstream", server.url, *case["first"], *again, prompt]
            done = subprocess.run(
                command,
                cwd=work,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=300,
            )
            said = [line for line in done.stderr.splitlines() if line.startswith("lowtide:")]
            (folder / "requests.json").write_text(
                json.dumps([(s.headers, s.body) for s in server.requests])
            )
            assert done.returncode == 0 and not pending, (
                done.stdout,
                done.stderr,
                server.violations,
            )
            assert len(said) == 1 and said[0].startswith("lowtide: Spent $"), said
    check(case, server, main, folder / "home")
    print(f"{name}: {len(main)} steps, {len(server.summaries)} summaries. {said[0]}")


def check(case, server, main, home):
    logs = [[*log.read(path)] for path in home.glob("sessions/*/log.jsonl")]
    events, last = next(each for each in logs if ASK in str(each)), main[-1]
    folds = [event for event in events if isinstance(event, Checkpoint)]
    assert not server.violations, server.violations
    assert len(logs) == (2 if case["delegate"] else 1), len(logs)
    assert folds and not any(isinstance(event, Rewind) for event in events)
    said = [event.text.strip('"') for event in events if isinstance(event, User)]
    assert said == [RULE, DELEGATE, ASK], said
    assert SUMMARY in last.text and STANDING in last.text
    assert re.search(f'<user-said id=\\d+>\n"?{RULE}', last.text)
    assert "file0 line 7 " in [m for m in last.messages if m.role == "tool"][-1].text
    missed = [new for old, new in pairwise(main) if new.cached < old.tokens * 0.98]
    heirs = [seen for seen in server.steps if "x-openai-subagent" in seen.headers]
    assert all(seen.cached > seen.tokens / 2 for seen in heirs)
    marks = last.provider != MESSAGES or "cache_control" in json.dumps(last.body)
    assert not marks or len(missed) == len(folds), [(s.cached, s.tokens) for s in main]
    assert not marks or all(each.cached > each.tokens * 0.8 for each in server.summaries)


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "This needs its own namespace."
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    formats.FORMATS |= {MESSAGES: Messages(), RESPONSES: Responses()}
    if sys.argv[1] == "dsh":  # DeepSeek does not bind a signature to the history
        rules._sign = lambda *_: "signed"
    run(sys.argv[1], Path(sys.argv[2]))
