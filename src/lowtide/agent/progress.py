"""Noticing that a model goes round in circles, or has stopped without an answer."""

import json
import re
from collections import Counter, deque
from collections.abc import Collection, Hashable
from contextlib import suppress

from lowtide.core.calls import arguments
from lowtide.core.events import Call, Reply, Result
from lowtide.core.text import without_thinking
from lowtide.plugins import Continue, Stop

_LONGEST_CYCLE = 16  # steps
_WAITING = 10  # seconds; a repeated call that waits this long is polling, not looping
_WAITS = r"(?i)sleep|wait|watch|poll|timeout\b"
# Rounds with the same calls and the same results: of one step, and of a longer cycle.
_WARN_AT, _STOP_AT = 5, 12
_WARN_CYCLE_AT, _STOP_CYCLE_AT = 3, 6
_STOP_ANYWAY_AT = 60  # rounds with the same calls, whatever their results

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_ALL_CODE = re.compile(r"\A\s*```\w*\n((?:(?!```).)*)```\s*\Z", re.DOTALL)
# How the chat templates of open models open a call, which a server should have parsed.
_CALL_MARKUP = (
    r"<(?:\w+:)?(?:tool_call|tool_use|function_calls?)>|<function=|<invoke name=|\[TOOL_CALLS\]"
    r"|<[|｜]+(?:DSML|tool[_▁]call|python_tag)|\bto=functions\."
    r'|\A\s*\{\s*"name":\s*"[\w-]+",\s*"(?:arguments|parameters)":'
)
_CALL_BLOCK = r"(?m)^<tool_call>\s*(?:[{<]|\Z)"  # whichever tool it names


class _Rounds:
    """Counts how often each recent step has come round since the last new one."""

    def __init__(self) -> None:
        self._recent: deque[Hashable] = deque(maxlen=_LONGEST_CYCLE)
        self.repeats: Counter[Hashable] = Counter()

    def add(self, step: Hashable) -> int:
        if step in self._recent:
            self.repeats[step] += 1
        else:
            self.repeats.clear()
        self._recent.append(step)
        return self.repeats[step] + 1


class Cycles:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._calls, self._steps = _Rounds(), _Rounds()
        self._warned = False

    def check(self, reply: Reply, results: list[Result]) -> Continue | Stop | None:
        """Take one more step into account. `Continue` has a warning for the model."""
        asked = [_asked(call) for call in reply.calls]
        is_slow = sum(result.seconds or 0 for result in results) >= _WAITING
        if is_slow and any(re.search(_WAITS, text) for text in asked):
            self.reset()
        calls = hash(tuple(asked))
        same_calls = self._calls.add(calls)
        rounds = self._steps.add(hash((calls, *map(_content, results))))
        single = len(self._steps.repeats) <= 1
        warn_at, stop_at = (_WARN_AT, _STOP_AT) if single else (_WARN_CYCLE_AT, _STOP_CYCLE_AT)
        what = f"{reply.calls[0].name} call" if len(self._calls.repeats) <= 1 else "calls"
        if rounds >= stop_at or same_calls >= _STOP_ANYWAY_AT:
            reason = f"Stopped: the model made the same {what} {same_calls} times in a row."
            return Stop(f"{reason} Tell it what to try instead.", "cycle")
        if rounds == 1:
            self._warned = False
        elif rounds >= warn_at and not self._warned:
            self._warned = True
            return Continue(
                f"You have made the same {what} {rounds} times with the same result. "
                "Try something else, or tell the user what blocks you."
            )
        return None


def _asked(call: Call) -> str:
    """What a call asks for, without the words about a command that a model changes at each try."""
    if call.name != "bash" or not (given := arguments(call)):
        return f"{call.name} {call.arguments}"
    return str(sorted((name, value) for name, value in given.items() if name != "description"))


def _content(result: Result) -> Hashable:
    """What a result holds, without the pointers that make each copy of it differ."""
    if result.spill:
        return result.spill.size, result.spill.tokens
    return result.original or result.text


def fault_in(reply: Reply, tools: Collection[str]) -> str | None:
    """What keeps a reply that has no calls from being an answer, if anything does."""
    text = without_thinking(reply.text)
    if text.endswith("</think>"):  # some chat templates write the opening tag themselves
        text = ""
    if reply.finish == "other":
        return f"ended for a reason that the provider calls {reply.finish_reason}"
    if not text and reply.finish == "length":
        return "reached the output limit before it had an answer or a tool call"
    if not text and (reply.text.strip() or reply.reasoning):
        return "had only reasoning, with no answer and no tool call"
    if not text:
        return "was empty"
    if _is_call(text, tools):
        return "had a tool call written as text, which did not run"
    return None


def _is_call(text: str, tools: Collection[str]) -> bool:
    """Code is quoted and no call, unless the reply has nothing else."""
    prose = only[1] if (only := _ALL_CODE.match(text)) else _CODE.sub("", text)
    if markup := re.search(_CALL_MARKUP, prose):
        named = any(name in prose[markup.start() :] for name in tools)
        return named or bool(re.search(_CALL_BLOCK, prose))
    if start := re.search(r"(?m)^(?:\[\s*)?\{", prose):
        with suppress(ValueError, RecursionError):
            match json.loads(prose[start.start() :]):
                case {"name": str(name), **rest} | [{"name": str(name), **rest}, *_]:
                    return name in tools and ("arguments" in rest or "parameters" in rest)
    return False
