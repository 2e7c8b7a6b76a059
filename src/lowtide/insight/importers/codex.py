"""Codex. Usage follows its reply in a `token_count` event, which may then be repeated.

A fork begins with a copy of its parent's records. They are in its context, but were paid for there.
"""

from lowtide.core.events import Reply
from lowtide.core.vendor import Record, call_of, count_of, text_of
from lowtide.insight.importers.base import Importer, Source
from lowtide.insight.importers.fields import moment

_COPYING = 0.5  # seconds: copied records follow each other more closely than any model answers


class Codex(Importer):
    harness = "codex"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._total: Record | None = None  # the running total in the last `token_count`
        self._named = False  # the file's own `session_meta` has been read
        self._opened = 0.0  # its time
        self._copied_at: float | None = None  # the latest moment of the copy, while that lasts
        self._first_own: int | None = None  # the `ordinal` at which the copy ends, if stated

    @staticmethod
    def recognises(record: Record) -> bool:
        kinds = ("session_meta", "response_item", "event_msg", "turn_context")
        return record.get("type") in kinds and "payload" in record

    def take(self, record: Record) -> None:
        self.now, payload = moment(record.get("timestamp")), record.get("payload") or {}
        copied = self._is_copy(record)
        match record["type"]:
            case "response_item" if copied:
                parts = (payload.get(key) for key in ("content", "arguments", "input", "output"))
                self.note(text_of(list(parts)))
            case "response_item":
                self._item(payload)
            case "event_msg":  # all but these two repeat the items, for the screen
                self.window = count_of(payload, "model_context_window") or self.window
                if payload.get("type") == "token_count" and payload.get("info"):
                    self._count(payload["info"], copied=copied)
            case "turn_context":
                self.flush()
                self.model = str(payload.get("model") or self.model)
            case "session_meta":
                self._meta(payload)
            case "compacted":
                self.compact(text_of(payload.get("replacement_history") or payload.get("message")))
            case other:
                self.skipped[str(other)] += 1

    def _meta(self, meta: Record) -> None:
        if self._named:
            if meta.get("id") != self.header.id and not (self.context or self.reply):
                self._copied_at = max(self._opened, self.now)  # the parent's, which opens the copy
            return
        self._named, self._opened = True, self.now
        self.header.id = str(meta.get("id") or self.header.id)
        self.header.cwd = str(meta.get("cwd") or "")
        self.instruct(text_of(meta.get("base_instructions")))
        self._first_own = count_of(meta, "subagent_history_start_ordinal")
        if parent := meta.get("forked_from_id"):
            self.header.parent, self._copied_at = str(parent), self.now

    def _is_copy(self, record: Record) -> bool:
        """A copy keeps its earlier times, or is stamped anew in one burst."""
        ordinal = count_of(record, "ordinal")
        if self._first_own is not None and ordinal is not None:
            return ordinal < self._first_own
        if not self._copied_at or self.now > self._copied_at + _COPYING:
            self._copied_at = None
            return False
        self._copied_at = max(self._copied_at, self.now)
        return True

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

    def _count(self, info: Record, *, copied: bool) -> None:
        self.window = count_of(info, "model_context_window") or self.window
        if (total := info.get("total_token_usage") or info) == self._total:
            return
        self._total, last = total, info.get("last_token_usage")
        if copied:
            return
        if self.reply and not self.reply.usage:
            self.meter(self.reply, last)
        elif (attempt := self.attempt("summary", last)).usage:
            self.flush()
            self.emit(attempt)
