"""A reply in each wire format: as events, as one object, and as an error.

A `stream` function returns the events up to the last of the content, and those that end it.
"""

import json

from scripted.rules import signature
from scripted.seen import CHAT, MESSAGES, RESPONSES


def _pieces(text):
    """Small enough to exercise a client's joining, few enough to keep long replies quick."""
    size = max(12, len(text or "") // 8)
    return [text[start : start + size] for start in range(0, len(text or ""), size)]


def sse(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return name.encode() + b"data: " + as_json(event) + b"\n\n"


def as_json(value):
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


class Chat:
    def error(self, message, kind):
        return {"error": {"message": message, "type": kind, "param": None, "code": kind}}

    stream_error = error

    def whole(self, seen, say, usage):
        message = {"role": "assistant", "content": say.text}
        if say.reasoning is not None:
            message["reasoning_content"] = say.reasoning
        if say.calls:
            message["tool_calls"] = [self._call(made, made.arguments) for made in say.calls]
        choice = {"index": 0, "message": message, "finish_reason": self._finish(say)}
        return self._object(seen, "chat.completion", [choice]) | self._usage(usage)

    def stream(self, seen, say, usage):
        def chunk(delta, finish=None):
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            return self._object(seen, "chat.completion.chunk", [choice])

        thinks = {} if say.reasoning is None else {"reasoning_content": ""}
        deltas = [{"role": "assistant", "content": None, **thinks}]
        deltas += [{"reasoning_content": piece} for piece in _pieces(say.reasoning)]
        deltas += [{"content": piece} for piece in _pieces(say.text)]
        for index, made in enumerate(say.calls):
            rest = ({"function": {"arguments": piece}} for piece in _pieces(made.arguments))
            deltas += [
                {"tool_calls": [{"index": index, **part}]} for part in (self._call(made, ""), *rest)
            ]
        ending = [chunk({}, self._finish(say))]
        if usage and seen.body.get("stream_options", {}).get("include_usage"):
            ending.append(self._object(seen, "chat.completion.chunk", []) | self._usage(usage))
        return [chunk(delta) for delta in deltas], [*ending, "[DONE]"]

    def _object(self, seen, kind, choices):
        return {
            "id": "chat-1",
            "object": kind,
            "created": 1,
            "model": seen.model,
            "choices": choices,
        }

    def _call(self, made, arguments):
        function = {"name": made.name, "arguments": arguments}
        return {"id": made.id, "type": "function", "function": function, **made.extra}

    def _finish(self, say):
        usual = "tool_calls" if say.calls else "stop"
        return {None: usual, "filtered": "content_filter"}.get(say.finish, say.finish)

    def _usage(self, usage):
        if not usage:
            return {}
        counts = {
            "prompt_tokens": usage["input"],
            "completion_tokens": usage["output"],
            "total_tokens": usage["input"] + usage["output"],
            "prompt_tokens_details": {"cached_tokens": usage["cached"]},
        }
        return {"usage": counts}


class Messages:
    def error(self, message, kind):
        return {"type": "error", "error": {"type": kind, "message": message}}

    stream_error = error

    def whole(self, seen, say, usage):
        blocks = [block for block, _, _ in self._blocks(seen, say)]
        return self._message(seen, usage) | {"content": blocks, "stop_reason": self._finish(say)}

    def stream(self, seen, say, usage):
        opened = self._message(seen, usage and usage | {"output": min(1, usage["output"])})
        events = [{"type": "message_start", "message": opened}, {"type": "ping"}]
        for index, (block, blank, deltas) in enumerate(self._blocks(seen, say)):
            events += [
                {"type": "content_block_start", "index": index, "content_block": block | blank},
                *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas),
                {"type": "content_block_stop", "index": index},
            ]
        end = {"type": "message_delta", "delta": {"stop_reason": self._finish(say)}}
        if usage:
            end["usage"] = {"output_tokens": usage["output"]}
        return events, [end, {"type": "message_stop"}]

    def _blocks(self, seen, say):
        """Each block whole, the fields that start blank, and the deltas that fill them."""
        if say.reasoning is not None:
            signed = {"signature": signature(seen, say.reasoning)}
            deltas = [{"type": "thinking_delta", "thinking": p} for p in _pieces(say.reasoning)]
            block = {"type": "thinking", "thinking": say.reasoning, **signed}
            deltas.append({"type": "signature_delta", **signed})
            yield block, {"thinking": "", "signature": ""}, deltas
        if say.text:
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(say.text)]
            yield {"type": "text", "text": say.text}, {"text": ""}, deltas
        for made in say.calls:
            given = {} if seen.body.get("stream") else made.args
            block = {"type": "tool_use", "id": made.id, "name": made.name, "input": given}
            pieces = ["", *_pieces(made.arguments)]
            yield block, {}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]

    def _message(self, seen, usage):
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": seen.model}
        if usage:
            message["usage"] = {
                "input_tokens": usage["input"] - usage["cached"] - usage["written"],
                "cache_read_input_tokens": usage["cached"],
                "cache_creation_input_tokens": usage["written"],
                "output_tokens": usage["output"],
            }
        return message | {"content": [], "stop_reason": None, "stop_sequence": None}

    def _finish(self, say):
        usual = "tool_use" if say.calls else "end_turn"
        words = {None: usual, "stop": "end_turn", "length": "max_tokens", "filtered": "refusal"}
        return words.get(say.finish, say.finish)


class Responses:
    error = Chat.error

    def stream_error(self, message, kind):
        return {"type": "error", "code": kind, "message": message, "sequence_number": 0}

    def whole(self, seen, say, usage):
        reason = {"length": "max_output_tokens", "filtered": "content_filter"}.get(say.finish)
        response = self._response(seen, "incomplete" if reason else "completed")
        response["output"] = [item for item, _, _ in self._items(say)]
        response["incomplete_details"] = reason and {"reason": reason}
        response["usage"] = usage and {
            "input_tokens": usage["input"],
            "input_tokens_details": {
                "cached_tokens": usage["cached"],
                "cache_write_tokens": usage["written"],
            },
            "output_tokens": usage["output"],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage["input"] + usage["output"],
        }
        return response

    def stream(self, seen, say, usage):
        events = [{"type": "response.created", "response": self._response(seen, "in_progress")}]
        for index, (item, blank, deltas) in enumerate(self._items(say)):
            place = {"output_index": index}
            events += [
                {"type": "response.output_item.added", "item": item | blank, **place},
                *(delta | place | {"item_id": item["id"]} for delta in deltas),
                {"type": "response.output_item.done", "item": item, **place},
            ]
        whole = self.whole(seen, say, usage)
        events.append({"type": f"response.{whole['status']}", "response": whole})
        numbered = [event | {"sequence_number": n} for n, event in enumerate(events)]
        return numbered[:-1], numbered[-1:]

    def _items(self, say):
        def deltas(name, text, **more):
            return [{"type": f"response.{name}.delta", "delta": p, **more} for p in _pieces(text)]

        if say.reasoning is not None:
            item = {"type": "reasoning", "id": "rs_1"}
            item["summary"] = [{"type": "summary_text", "text": say.reasoning}]
            item["encrypted_content"] = say.reasoning.encode(errors="replace").hex()
            written = deltas("reasoning_summary_text", say.reasoning, summary_index=0)
            yield item, {"summary": [], "encrypted_content": "00"}, written
        if say.text:
            part = {"type": "output_text", "text": say.text, "annotations": []}
            item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
            opened = {"type": "response.content_part.added", "part": part | {"text": ""}}
            written = deltas("output_text", say.text, content_index=0, logprobs=[])
            yield (
                item | {"content": [part]},
                {"content": []},
                [opened | {"content_index": 0}, *written],
            )
        for made in say.calls:
            item = {"type": "function_call", "id": f"fc_{made.id}", "call_id": made.id}
            item |= {"name": made.name, "arguments": made.arguments}
            yield item, {"arguments": ""}, deltas("function_call_arguments", made.arguments)

    def _response(self, seen, status):
        response = {"id": "resp_1", "object": "response", "created_at": 1, "model": seen.model}
        fixed = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return response | fixed | {"status": status, "output": []}


FORMATS = {CHAT: Chat(), MESSAGES: Messages(), RESPONSES: Responses()}
