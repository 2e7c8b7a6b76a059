"""Codex. Usage follows its reply in a `token_count` event, which may then be repeated."""

from lowtide.core.events import Reply
from lowtide.core.vendor import Record, call_of, count_of, text_of
from lowtide.insight.importers.base import Importer
from lowtide.insight.importers.fields import moment


class Codex(Importer):
    harness = "codex"
    _total: Record | None = None  # the running total in the last `token_count`

    @staticmethod
    def recognises(record: Record) -> bool:
        kinds = ("session_meta", "response_item", "event_msg", "turn_context")
        return record.get("type") in kinds and "payload" in record

    def take(self, record: Record) -> None:
        self.now, payload = moment(record.get("timestamp")), record.get("payload") or {}
        match record["type"]:
            case "response_item":
                self._item(payload)
            case "event_msg":  # all but these two repeat the items, for the screen
                self.window = count_of(payload, "model_context_window") or self.window
                if payload.get("type") == "token_count" and payload.get("info"):
                    self._count(payload["info"])
            case "turn_context":
                self.flush()
                self.model = str(payload.get("model") or self.model)
            case "session_meta":
                if not self.context:
                    self.header.id = str(payload.get("id") or self.header.id)
                    self.header.cwd = str(payload.get("cwd") or "")
                    self.instruct(text_of(payload.get("base_instructions")))
            case "compacted":
                self.compact(text_of(payload.get("replacement_history") or payload.get("message")))
            case other:
                self.skipped[str(other)] += 1

    def _item(self, item: Record) -> None:
        match item["type"], item.get("role"):
            case "message", "assistant":
                self._reply().text += text_of(item["content"])
            case "message", "user":
                self.prompt(text_of(item["content"]))
            case "message", _:
                self.instruct(text_of(item["content"]))
            case "reasoning", _:
                reply = self._reply()
                thought = text_of(item.get("content") or item.get("summary"))
                reply.reasoning = (reply.reasoning or "") + thought
            case "function_call" | "custom_tool_call" | "local_shell_call", _:
                given = item.get("arguments") or item.get("input") or item.get("action") or ""
                call = call_of(item["call_id"], item.get("name", "shell"), given)
                self._reply().calls.append(call)
            case "function_call_output" | "custom_tool_call_output", _:
                self.result(item["call_id"], text_of(item["output"]))
            case other, _:
                self.skipped[f"response_item/{other}"] += 1

    def _reply(self) -> Reply:
        """The reply that is being written. Without counts, only a result shows that one ended."""
        reply = self.reply
        if reply is None or reply.usage or (self.results and self._total is None):
            reply = self.begin()
        if not self.results:
            reply.time = self.now
        return reply

    def _count(self, info: Record) -> None:
        self.window = count_of(info, "model_context_window") or self.window
        if (total := info.get("total_token_usage") or info) == self._total:
            return
        self._total, last = total, info.get("last_token_usage")
        if self.reply and not self.reply.usage:
            self.meter(self.reply, last)
        elif (attempt := self.attempt("summary", last)).usage:
            self.flush()
            self.emit(attempt)
