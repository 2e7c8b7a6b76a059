"""The `gateway` target of run.py: any body is shaped into valid JSON, or is not understood."""

import asyncio
import json
import shutil
import tempfile
from pathlib import Path

from lowtide.config.settings import Settings
from lowtide.gateway.formats import CHAT, MESSAGES, RESPONSES
from lowtide.gateway.gateway import Gateway
from lowtide.gateway.stores.files import Files
from lowtide.gateway.upstream import Outgoing

HOME = Path(tempfile.mkdtemp(prefix="lowtide-fuzz-"))
BASE = "http://127.0.0.1:9"  # never contacted: the settings ask for no summary, and nothing is sent
MODEL = {"id": "m", "config": {"baseURL": BASE, "contextWindow": 4_096}}
NO_SUMMARY = {"id": "compaction-basic", "config": {"summarizer": "none"}}
SETTINGS = Settings(patches=[{"models": [MODEL], "plugins": [NO_SUMMARY]}], home=HOME)
FORMATS = {each.provider: each for each in (CHAT, MESSAGES, RESPONSES)}


def shape(data):
    """Each line is a request of one conversation."""
    shutil.rmtree(HOME / "sessions", ignore_errors=True)
    asyncio.run(_shape(data.splitlines()))


async def _shape(lines):
    told = []
    gateway = Gateway(SETTINGS, Files(HOME), {"": BASE}, tell=told.append)
    for line in lines:
        for format in FORMATS.values():
            for client in ("x-claude-code-session-id", "thread-id", "none"):
                sent = Outgoing("POST", BASE, [], line)
                exchange = await gateway.begin(format, sent, {client: "s"})
                if exchange.outgoing.body is not line:
                    json.loads(exchange.outgoing.body.decode(errors="replace"))
    faults = [text for text in told if " failed: " in text and "no room" not in text]
    assert not faults, faults


def seeds():
    long, mark = "w 1 " * 600, {"cache_control": {"type": "ephemeral"}}
    said = [{"type": "text", "text": "<system-reminder>x</system-reminder>"}, {"type": "image"}]
    use = {"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "ls"}}
    thought = {"type": "thinking", "thinking": "Hm", "signature": "s"}
    result = {"type": "tool_result", "tool_use_id": "a", "content": long, **mark}
    call = {"id": "a", "function": {"name": "lowtide_recall", "arguments": '{"id": 4}'}}
    steps = {
        "messages": [
            [
                {"role": "assistant", "content": [thought, use]},
                {"role": "user", "content": [result, *said]},
                {"role": "system", "content": "Note", "output_config": {}},
            ],
            [
                {"role": "assistant", "content": long, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "a", "content": "Seen"},
            ],
        ],
        "input": [
            [
                {"type": "reasoning", "summary": [], "encrypted_content": "00"},
                {"type": "custom_tool_call", "call_id": "a", "name": "exec", "input": "1"},
                {"type": "custom_tool_call_output", "call_id": "a", "output": long},
                {"type": "configuration_update"},
            ]
        ],
    }
    for field, kinds in steps.items():
        for step in kinds:
            rest = {"model": "m", "tools": [{"name": "lowtide_recall"}], "max_tokens": 99}
            opening = [{"role": "user", "content": said}]
            yield [rest | {field: opening + step * times} for times in (1, 3)]
