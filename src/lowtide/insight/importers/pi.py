"""pi. Its entries form a tree; they are read in the order written, as they were paid for."""

from lowtide.core.events import Attempt, Route
from lowtide.core.vendor import Record, text_of, usage_of
from lowtide.insight.importers.base import Importer
from lowtide.insight.importers.fields import moment

_BOOKKEEPING = {"model_change", "thinking_level_change", "label", "session_info", "custom"}


class Pi(Importer):
    harness = "pi"

    def __init__(self, name: str, assumed: Route | None = None) -> None:
        super().__init__(name, assumed)
        self._origins: dict[str, int] = {}

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        return "timestamp" in record and (
            kind == "session" or (kind == "message" and "message" in record)
        )

    def take(self, record: Record) -> None:
        self.now = moment(record.get("timestamp"))
        if "id" in record:
            self._origins[record["id"]] = self.origin
        match record["type"]:
            case "message":
                self._message(record["message"])
            case "session":
                self.header.id = str(record.get("id") or self.header.id)
                self.header.cwd = str(record.get("cwd") or "")
            case "compaction":
                self._compaction(record)
            case "branch_summary" | "custom_message":
                self.note(text_of(record.get("summary") or record.get("content")))
            case other if other not in _BOOKKEEPING:
                self.skipped[str(other)] += 1

    def _message(self, message: Record) -> None:
        content = message.get("content")
        match message["role"]:
            case "user":
                self.prompt(text_of(content))
            case "assistant" if content or usage_of(message.get("usage")):
                reply = self.begin()
                reply.model = self.model = str(message.get("model") or "")
                self.fill(reply, content)
                self.meter(reply, message.get("usage"))
            case "assistant":
                self.flush()
                error = str(message.get("errorMessage") or message.get("stopReason"))
                self.emit(Attempt("step", error=error, time=self.now))
            case "toolResult":
                self.result(message["toolCallId"], text_of(content), error=message.get("isError"))
            case _:
                self.note(text_of(content or message.get("output")))

    def _compaction(self, record: Record) -> None:
        self.flush()
        if (attempt := self.attempt("summary", record.get("usage"))).usage:
            self.emit(attempt)
        named = self._origins.get(record.get("firstKeptEntryId", ""), self.origin)
        first = int(record.get("firstKeptEntryIndex", named))
        origins = list(self.context.values())
        # The first item may be an earlier summary, which is newer than what it left standing.
        replaces = max((n + 1 for n, origin in enumerate(origins) if origin < first), default=0)
        self.compact(text_of(record["summary"]), replaces)
