"""pi. Its entries form a tree; they are read in the order written, as they were paid for."""

from typing import Literal

from lowtide.core.vendor import Record, text_of, usage_of
from lowtide.insight.importers.base import Importer, Source
from lowtide.insight.importers.fields import moment

_BOOKKEEPING = {"model_change", "thinking_level_change", "label", "session_info", "custom"}


class Pi(Importer):
    harness = "pi"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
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
            case "usage":
                self._paid("keep-warm" if record.get("kind") == "cache_warm" else "aside", record)
            case "branch_summary" | "custom_message":
                self._paid("aside", record)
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
                self.failed(str(message.get("errorMessage") or message.get("stopReason")))
            case "toolResult":
                self.result(message["toolCallId"], text_of(content), error=message.get("isError"))
            case _:
                self.note(text_of(content or message.get("output")))

    def _paid(self, purpose: Literal["summary", "keep-warm", "aside"], record: Record) -> None:
        attempt = self.attempt(purpose, record.get("usage"), str(record.get("model") or ""))
        if attempt.usage:
            self.emit_after_results(attempt)

    def _compaction(self, record: Record) -> None:
        self.flush()
        self._paid("summary", record)
        named = self._origins.get(record.get("firstKeptEntryId", ""), self.origin)
        first = int(record.get("firstKeptEntryIndex", named))
        origins = list(self.context.values())
        # The first item may be an earlier summary, which is newer than what it left standing.
        replaces = max((n + 1 for n, origin in enumerate(origins) if origin < first), default=0)
        self.compact(text_of(record["summary"]), replaces)
