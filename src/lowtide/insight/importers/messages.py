"""OpenAI-style chat messages. Each may also have `usage`, `model`, and a time in `t`."""

from lowtide.core.vendor import Record, call_of, text_of
from lowtide.insight.importers.base import Importer
from lowtide.insight.importers.fields import moment


class Messages(Importer):
    harness = "messages"

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("role") in ("system", "developer", "user", "assistant", "tool")

    def take(self, record: Record) -> None:
        self.now = moment(record.get("t") or record.get("timestamp"))
        content = record.get("content")
        match record.get("role"):
            case "system" | "developer":
                self.instruct(text_of(content))
            case "user":
                self.prompt(text_of(content))
            case "assistant":
                self._assistant(record)
            case "tool":
                self.result(record.get("tool_call_id"), text_of(content))
            case other:
                self.skipped[str(other or record.get("type") or "untyped")] += 1

    def _assistant(self, message: Record) -> None:
        reply = self.begin()
        reply.model = self.model = str(message.get("model") or self.model)
        reply.reasoning = text_of(message.get("reasoning_content") or message.get("reasoning"))
        self.fill(reply, message.get("content"))
        for call in message.get("tool_calls") or ():
            function = call["function"]
            reply.calls.append(call_of(call.get("id"), function["name"], function["arguments"]))
        self.meter(reply, message.get("usage"))
