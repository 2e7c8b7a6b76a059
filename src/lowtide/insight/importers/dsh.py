"""DeepSeek Harness. A rewrite is a message whose `surfaceOp` replaces earlier ones."""

import re

import msgspec

from lowtide.context import markers
from lowtide.core.events import Attempt, Edit, Rewrite, Spill, TurnEnd
from lowtide.core.vendor import Record, count_of, text_of
from lowtide.insight.importers.base import Importer, Source
from lowtide.insight.importers.fields import moment, size

_SPILLED = re.compile(rf"\(Omitted (\d{{1,13}}) bytes\. {markers.STORED_AT}(\S+)\. ")
_BOOKKEEPING = {
    "agent",
    "approval",
    "command",
    "feedback",
    "goal",
    "hook",
    "image",
    "job",
    "llm",
    "model",
    "permission",
    "plan",
    "sandbox",
    "session",
    "subagent",
    "team",
    "todo",
    "turn/start",
    "step/end",
    "compaction/prune",
    "assistant/chunk",
}


class Dsh(Importer):
    harness = "dsh"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._asked = 0.0  # when the request in flight was sent
        self._compacting: Record = {}
        self._called: dict[str, float] = {}
        self._nodes: dict[int, int] = {}  # DSH's number for a message -> its item's origin

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("type") == "session" and "createdAt" in record

    def take(self, record: Record) -> None:
        self.now, data = moment(record.get("time")), record.get("data") or {}
        if "surfaceOp" in record:
            self._nodes[record["seq"]] = self.origin
        match kind := record["type"]:
            case "session":
                self.header.id, self.header.cwd = str(record["id"]), str(record.get("cwd") or "")
                self.header.subagent = record.get("origin") == "subagent"
            case "system/message" | "developer/message":
                self.instruct(text_of(data.get("message", data)))
            case "user/message":
                self._user(record, data)
            case "assistant/message":
                self._assistant(data)
            case "tool/call":
                self._called[data["callId"]] = self.now
            case "tool/result":
                self._result(record, data["message"])
            case "step/start" | "llm/retry-started":
                self._asked = self.now
            case "llm/retry":
                wait = (count_of(data, "delayMs") or 0) / 1000
                self.emit_after_results(Attempt("step", seconds=0, wait=wait, time=self.now))
            case "request/header":
                self.flush()
                self.model = str(data["header"]["config"]["model"])
                self.max_output = count_of(data["header"]["config"], "maxTokens") or None
                tools = msgspec.json.encode(data["header"].get("tools", [])).decode()
                self.envelope.tool_tokens = size(tools)
            case "request/context":
                self.window = count_of(data, "contextWindow") or self.window
            case "compaction/start":
                self._compacting, self._asked = data, self.now
            case "compaction/summary" | "compaction/end" | "assistant/attempt":
                self._aside(kind, data)
            case "turn/end":
                self.flush()
                done = (data.get("reason") or {}).get("kind") == "completed"
                self.emit(TurnEnd("done" if done else "interrupted", time=self.now))
            case _ if kind not in _BOOKKEEPING and kind.partition("/")[0] not in _BOOKKEEPING:
                self.skipped[kind] += 1

    def _user(self, record: Record, message: Record) -> None:
        if last := self._replaced(record):
            self.flush()
            # The span is one of positions: a pruned result has a later number than its neighbours.
            replaces = list(self.context.values()).index(last) + 1
            manual = self._compacting.get("turn") is None
            checkpoint = self.compact(
                text_of(message), replaces, "manual" if manual else "pressure"
            )
            checkpoint.seconds = checkpoint.waited = self._waited
        elif (message.get("source") or {}).get("kind", "user") == "user":
            self.prompt(text_of(message))
        else:
            self.note(text_of(message))

    def _assistant(self, data: Record) -> None:
        reply, message = self.begin(), data["message"]
        reply.model = str((message.get("source") or {}).get("model") or "")
        reply.seconds = self._waited
        self.fill(reply, message["content"])
        self.meter(reply, data.get("usage"))
        stream = data.get("stream") or ()
        first = next((at for part in stream if (at := part.get("time0") or _delta(part))), None)
        if first and self._asked:
            reply.first_token = max(0.0, moment(first) - self._asked)

    def _result(self, record: Record, message: Record) -> None:
        text = text_of(message)
        if origin := self._replaced(record):
            self.flush()
            self._nodes[record["seq"]] = origin
            edits = [
                Edit(seq, text, size(text)) for seq, at in self.context.items() if at == origin
            ]
            self.emit(Rewrite("prune" if markers.PRUNED in text else "micro", edits, 0))
            return
        call = message.get("toolCallId") or message["source"]["callId"]
        result = self.result(call, text, error=message.get("isError"))
        if started := self._called.pop(call, None):
            result.seconds = max(0.0, self.now - started)
        if spilled := _SPILLED.search(text[-1000:]):
            whole = len(text.encode()) + int(spilled[1])
            result.spill = Spill(spilled[2], whole, result.tokens * whole // len(text.encode()))

    def _aside(self, kind: str, data: Record) -> None:
        """A request that left no reply in the context."""
        error = data.get("error")
        if kind == "assistant/attempt":
            reasons = [part.get("chunk", {}).get("reason") for part in data.get("stream") or ()]
            failures = [reason["failure"] for reason in reasons if reason and "failure" in reason]
            error = failures[-1].get("message") if failures else "failed"
        if error or kind == "compaction/summary":
            self.flush()
            attempt = self.attempt(
                "step" if kind == "assistant/attempt" else "summary",
                data.get("usage"),
                str(data.get("model") or ""),
            )
            attempt.seconds, attempt.error = self._waited, str(error) if error else None
            self.emit(attempt)

    def _replaced(self, record: Record) -> int | None:
        """The origin of the last item that this record replaces, if it replaces any."""
        operation = record.get("surfaceOp")
        if not isinstance(operation, dict):
            return None
        return self._nodes[operation["endSeq" if "endSeq" in operation else "end"]]

    @property
    def _waited(self) -> float | None:
        return max(0.0, self.now - self._asked) if self._asked and self.now else None


def _delta(part: Record) -> object:
    return part.get("chunk", {}).get("type", "").endswith("delta") and part.get("time")
