"""Claude Code. A reply is several lines that share `message.id`, and each repeats its usage."""

from lowtide.core.events import Attempt, FoldReason, Route
from lowtide.core.vendor import Record, blocks, text_of
from lowtide.insight.importers.base import Importer
from lowtide.insight.importers.fields import moment

_BOOKKEEPING = {
    *("attachment", "file-history-snapshot", "last-prompt", "permission-mode", "progress"),
    *("ai-title", "custom-title", "summary", "queue-operation"),
}


class ClaudeCode(Importer):
    harness = "claude-code"

    def __init__(self, name: str, assumed: Route | None = None) -> None:
        super().__init__(name, assumed)
        self._id: str | None = None
        self._seen: set[str] = set()  # a resumed session may repeat earlier lines
        self._aside: bool | None = None  # true in a subagent's own file, where all is sidechain
        self._subagents: dict[str, Attempt] = {}
        self._reason: FoldReason = "pressure"

    @staticmethod
    def recognises(record: Record) -> bool:
        marked = record.keys() & {"sessionId", "isSidechain", "uuid"}
        return record.get("type") in ("user", "assistant") and bool(marked)

    def take(self, record: Record) -> None:
        kind = record["type"]
        if kind == "system":
            if record.get("subtype") == "compact_boundary":
                manual = (record.get("compactMetadata") or {}).get("trigger") == "manual"
                self._reason = "manual" if manual else "pressure"
        elif kind in ("user", "assistant"):
            if not self._repeated(record.get("uuid")):
                self._message(record, record["message"])
        elif kind not in _BOOKKEEPING:
            self.skipped[str(kind)] += 1

    def finish(self) -> None:
        super().finish()
        self._settle()

    def _message(self, record: Record, message: Record) -> None:
        self.now, aside = moment(record.get("timestamp")), bool(record.get("isSidechain"))
        if self._aside is None:
            self._aside = self.header.subagent = aside
            self.header.id = str(record.get("sessionId") or self.header.id)
            self.header.cwd = str(record.get("cwd") or "")
        if aside and not self._aside:
            if (key := message.get("id")) and (key in self._subagents or not self._repeated(key)):
                model = str(message.get("model") or "")
                self._subagents[key] = self.attempt("subagent", message.get("usage"), model)
        elif record["type"] == "assistant":
            self._assistant(record, message)
        else:
            self._user(record, blocks(message["content"]))

    def _assistant(self, record: Record, message: Record) -> None:
        if message.get("model") == "<synthetic>":  # written by the harness: no model was asked
            if record.get("isApiErrorMessage"):
                self.flush()
                self.emit(Attempt("step", error=text_of(message["content"]), time=self.now))
            return
        reply, key = self.reply, message.get("id")
        if reply is None or key is None or key != self._id:
            reply, self._id = self.begin(), key
            self._settle()
            if self._repeated(key):  # its usage is counted; only the content is new
                self._id = None
        reply.model = self.model = str(message.get("model") or "")
        if not self.results:
            reply.time = self.now
        self.fill(reply, message["content"])
        if key == self._id:
            self.meter(reply, message.get("usage"))  # the last line has the whole output count

    def _user(self, record: Record, content: list[Record]) -> None:
        results = [block for block in content if block.get("type") == "tool_result"]
        for block in results:
            self.result(block["tool_use_id"], text_of(block), error=block.get("is_error"))
        if results:
            return
        if record.get("isCompactSummary"):
            self.compact(text_of(content), reason=self._reason)
        elif record.get("isMeta"):
            self.note(text_of(content))
        else:
            self.prompt(text_of(content))

    def _settle(self) -> None:
        for attempt in self._subagents.values():
            self.emit(attempt)
        self._subagents.clear()

    def _repeated(self, key: str | None) -> bool:
        repeated = key in self._seen
        if key:
            self._seen.add(key)
        return repeated
