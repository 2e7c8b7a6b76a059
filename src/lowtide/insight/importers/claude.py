"""Claude Code. A reply is several lines that share `message.id`, and each repeats its usage."""

from pathlib import Path

from lowtide.config.document import MALFORMED
from lowtide.core.events import Attempt, FoldReason, Reply
from lowtide.core.vendor import Record, blocks, count_of, text_of
from lowtide.insight.importers.base import DAMAGED, Importer, Source
from lowtide.insight.importers.fields import moment

_BOOKKEEPING = {
    "attachment",
    "file-history-snapshot",
    "last-prompt",
    "permission-mode",
    "progress",
    "ai-title",
    "custom-title",
    "summary",
    "queue-operation",
}


class ClaudeCode(Importer):
    harness = "claude-code"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._id: str | None = None
        self._seen: set[str] = set()  # a resumed session may repeat earlier lines
        self._in_subagent: bool | None = None  # true in its own file, where all is sidechain
        self._reason: FoldReason = "pressure"
        # Requests that are not steps, by message id. They wait until their reply's results are in.
        self._beside: dict[str, list[Attempt]] = {}
        self._inline = False  # this file holds its subagents' lines
        # Subagents with files of their own: id -> their requests not yet booked, the last first.
        self._agents: dict[str, list[tuple[str, list[Attempt]]]] = {}
        self._starts: dict[str, str] = {}  # an agent's id -> the call that started it

    @staticmethod
    def recognises(record: Record) -> bool:
        marked = record.keys() & {"sessionId", "isSidechain", "uuid"}
        return record.get("type") in ("user", "assistant") and bool(marked)

    def take(self, record: Record) -> None:
        kind = record["type"]
        if kind == "system":
            self._system(record)
        elif kind in ("user", "assistant"):
            if not self._repeated(record.get("uuid")):
                self._message(record, record["message"])
        elif kind not in _BOOKKEEPING:
            self.skipped[str(kind)] += 1

    def finish(self) -> None:
        super().finish()
        self._settle(until=float("inf"))

    def _system(self, record: Record) -> None:
        if record.get("subtype") == "compact_boundary":
            manual = (record.get("compactMetadata") or {}).get("trigger") == "manual"
            self._reason = "manual" if manual else "pressure"
        elif record.get("subtype") == "api_error" and not self._repeated(record.get("uuid")):
            self.now = moment(record.get("timestamp"))
            status = (record.get("error") or {}).get("status")
            wait = (count_of(record, "retryInMs") or 0) / 1000
            self.failed(f"HTTP {status}" if status else "API error", wait=wait)

    def _message(self, record: Record, message: Record) -> None:
        self.now, sidechain = moment(record.get("timestamp")), bool(record.get("isSidechain"))
        if self._in_subagent is None:
            self._open(record, sidechain)
        if sidechain and not self._in_subagent:
            self._inline = True
            if (key := message.get("id")) and (key in self._beside or not self._repeated(key)):
                self._beside[key] = self._delegated(message)
        elif record["type"] == "assistant":
            self._assistant(record, message)
        else:
            self._user(record, blocks(message["content"]))

    def _open(self, record: Record, sidechain: bool) -> None:
        self._in_subagent = self.header.subagent = sidechain
        self.header.id = str(record.get("sessionId") or self.header.id)
        self.header.cwd = str(record.get("cwd") or "")
        path = self.source.path
        folder = path.with_name(path.name.partition(".")[0]) / "subagents"
        for file in sorted(folder.glob("**/agent-*.jsonl")):
            self._read_agent(file)

    def _assistant(self, record: Record, message: Record) -> None:
        if message.get("model") == "<synthetic>":  # written by the harness: no model was asked
            if record.get("isApiErrorMessage"):
                self.failed(text_of(message["content"]))
            return
        reply, key = self.reply, message.get("id")
        if reply is None or key is None or key != self._id:
            reply, self._id = self.begin(), key
            if self._repeated(key):  # its usage is counted; only the content is new
                self._id = None
            self._settle(until=self.now)
        reply.model = self.model = str(message.get("model") or "")
        if not self.results:
            reply.time = self.now
        self.fill(reply, message["content"])
        if key == self._id:  # the last line has the whole output count
            self._meter(reply, str(key), message.get("usage"))

    def _meter(self, reply: Reply, key: str, usage: Record | None) -> None:
        """Of several requests behind one reply, the model's last is the step."""
        requests = _requests(usage)
        own = [
            each for each in requests if each.get("type") not in ("advisor_message", "compaction")
        ]
        if own:
            reply.model = str(own[-1].get("model") or reply.model)
            self.meter(reply, own[-1])
        self._beside[key] = [
            self.attempt(
                "summary" if each.get("type") == "compaction" else "aside",
                each,
                str(each.get("model") or ""),
            )
            for each in requests
            if not own or each is not own[-1]
        ]

    def _user(self, record: Record, content: list[Record]) -> None:
        results = [block for block in content if block.get("type") == "tool_result"]
        for block in results:
            self.result(block["tool_use_id"], text_of(block), error=block.get("is_error"))
        if results:
            if isinstance(outcome := record.get("toolUseResult"), dict):
                self._reported(str(results[0]["tool_use_id"]), outcome)
        elif record.get("isCompactSummary"):
            self.compact(text_of(content), reason=self._reason)
        elif record.get("isMeta"):
            self.note(text_of(content))
        else:
            self.prompt(text_of(content))

    def _reported(self, call: str, outcome: Record) -> None:
        """A subagent's report names it, and has some of its usage should its log be missing."""
        agent = str(outcome.get("agentId") or "")
        self._starts[agent] = call
        if agent.isalnum() and agent not in self._agents:  # earlier releases kept them side by side
            self._read_agent(self.source.path.with_name(f"agent-{agent[:100]}.jsonl"))
        if agent in self._agents or self._inline or "totalTokens" not in outcome:
            return
        model = str(outcome.get("resolvedModel") or outcome.get("model") or "")
        self._beside[call] = self._delegated({"usage": outcome.get("usage"), "model": model})
        for attempt in self._beside[call]:
            attempt.call = call
        self.source.partial_subagents += 1

    def _read_agent(self, file: Path) -> None:
        if not file.is_file():
            return
        by_message: dict[str, list[Attempt]] = {}
        for record in self.source.records_of(file):
            try:
                if record.get("type") == "assistant":
                    message = record["message"]
                    key = str(message.get("id") or f"{file.stem}/{len(by_message)}")
                    by_message[key] = self._delegated(message)
                    for attempt in by_message[key]:
                        attempt.time = moment(record.get("timestamp"))
            except MALFORMED:
                self.skipped[DAMAGED] += 1
        paid = [(key, attempts) for key, attempts in by_message.items() if attempts]
        self._agents[file.stem.removeprefix("agent-")] = paid[::-1]

    def _delegated(self, message: Record) -> list[Attempt]:
        attempts = (
            self.attempt("subagent", each, str(each.get("model") or message.get("model") or ""))
            for each in _requests(message.get("usage"))
        )
        return [attempt for attempt in attempts if attempt.usage]

    def _settle(self, until: float) -> None:
        """Book what was paid for beside the steps, up to this moment."""
        for attempts in self._beside.values():
            for attempt in attempts:
                self.emit(attempt)
        self._beside.clear()
        for agent, messages in self._agents.items():
            while messages and messages[-1][1][0].time <= until:
                key, attempts = messages.pop()
                if not self._repeated(key):  # one that forks its parent copies the replies too
                    for attempt in attempts:
                        attempt.call = self._starts.get(agent)
                        self.emit(attempt)

    def _repeated(self, key: str | None) -> bool:
        repeated = key in self._seen
        if key:
            self._seen.add(key)
        return repeated


def _requests(usage: Record | None) -> list[Record]:
    """The top-level counts sum some of the `iterations` and leave out others."""
    if not usage:
        return []
    iterations: list[Record] = usage.get("iterations") or []
    return iterations if len(iterations) > 1 else [usage]
