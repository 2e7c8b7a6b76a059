"""Running the calls of one step, and logging their results in order."""

import asyncio
import json
import time
from itertools import groupby
from typing import Any

import msgspec

from lowtide.context.intake import Intake, Output
from lowtide.core.errors import LowtideError, StorageError, ToolError
from lowtide.core.events import Call, Result
from lowtide.core.live import ToolStarted
from lowtide.core.text import clean
from lowtide.plugins import Host, Tool, ToolCall

_AT_ONCE = 16


async def run_calls(host: Host, intake: Intake, calls: list[Call]) -> list[Result]:
    """Neighbouring read-only calls run together. Any other runs alone, and is logged at once."""
    results, slots = [], asyncio.Semaphore(_AT_ONCE)

    async def run(call: Call, limit: int) -> Output:
        async with slots:
            return await _run(host, call, limit)

    def group_of(call: Call) -> str | None:
        return None if (tool := host.tools.get(call.name)) and tool.read_only else call.id

    for _, members in groupby(calls, group_of):
        group = list(members)
        for call in group:
            host.session.emit(ToolStarted(call))
        if len(group) == 1:
            outputs = [await run(group[0], intake.limit)]
        else:
            outputs = await asyncio.gather(*(run(call, intake.limit) for call in group))
        sizes = [output.tokens() for output in outputs]
        limit = intake.share(sizes)
        for call, output, size in zip(group, outputs, sizes, strict=True):
            if size > limit and (tool := host.tools.get(call.name)) and tool.paged:
                output = await run(call, limit)
                size = output.tokens()
            results.append(intake.result(call, output, limit, size))
    return results


async def _run(host: Host, call: Call, limit: int) -> Output:
    started = time.monotonic() - host.permissions.waited
    try:
        if (tool := host.tools.get(call.name)) is None:
            raise ToolError(f"There is no tool {call.name!r}. Use one of: {', '.join(host.tools)}.")
        answer = await tool.run(_arguments(tool, call), ToolCall(host, call.id, limit))
        output = answer if isinstance(answer, Output) else Output(str(answer))
    except StorageError:
        raise
    except LowtideError as error:
        output = Output(f"Error: {error}", error=True)
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        output = Output(f"Error: {error.strerror or error}{where}", error=True)
    except Exception as error:  # a broken tool must not take the session with it
        host.warn(f"The tool {call.name} failed: {error!r}")
        output = Output(f"Error: the tool failed with {error!r}", error=True)
    output.seconds = round(max(0, time.monotonic() - host.permissions.waited - started), 4)
    await host.fire("after_tool", call, output)
    return output


def _arguments(tool: Tool, call: Call) -> Any:
    kind = dict[str, Any] if isinstance(tool.arguments, dict) else tool.arguments
    try:
        # Not msgspec's parser, which refuses the lone surrogates that a model may escape.
        given = json.loads(call.arguments.strip() or "{}", strict=False)
        if "\\ud" in call.arguments or "\\uD" in call.arguments:
            given = json.loads(clean(json.dumps(given, ensure_ascii=False)))
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"Wrong arguments for {tool.name}: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise ToolError(
            f"The arguments are not valid JSON ({error}). If they were cut off, send less at once."
        ) from None
