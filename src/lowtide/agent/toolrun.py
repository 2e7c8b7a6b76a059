"""Running the calls of one step, and logging their results in order."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from itertools import groupby

from msgspec import structs

from lowtide.agent import gate
from lowtide.context.intake import Intake, Output
from lowtide.core.effects import effect_of
from lowtide.core.errors import LowtideError, StorageError, ToolError
from lowtide.core.events import Call, Result
from lowtide.core.live import ToolStarted
from lowtide.plugins import Host, ToolCall
from lowtide.plugins.permissions import Declined, DeclinedWithReason
from lowtide.plugins.schema import read_arguments

_AT_ONCE = 16
_NOT_BEGUN = "The user interrupted before this call began, so it did not run."
_NOT_ALLOWED = "The user declined this call and interrupted, so it did not run."
_SKIPPED = "Skipped: the user declined an earlier call of this step."
_STOPPED = "[interrupted while it ran, so it may have done part of its work]"


async def run_calls(host: Host, intake: Intake, calls: list[Call]) -> list[Result]:
    """Neighbouring calls that disturb no other run together. Any other runs alone.

    If this is cancelled, each call still gets a result that says how far it came.
    """
    executions = [Execution(host, call) for call in calls]
    results: list[Result] = []
    try:
        for group in _groups(executions):
            results += await _run_together(group, intake)
            if any(execution.redirected for execution in group):
                skipped = Output(_SKIPPED, error=True, ended="declined")
                return results + intake.results([(call, skipped) for call in calls[len(results) :]])
    except asyncio.CancelledError:
        with suppress(StorageError):  # on a full disk, the next start closes them
            left = executions[len(results) :]
            intake.results([(execution.call, execution.so_far()) for execution in left])
        raise
    return results


def _groups(executions: list["Execution"]) -> Iterator[list["Execution"]]:
    for parallel, neighbours in groupby(executions, lambda execution: execution.parallel):
        if parallel:
            yield list(neighbours)
        else:
            yield from ([execution] for execution in neighbours)


async def _run_together(group: list["Execution"], intake: Intake) -> list[Result]:
    slots = asyncio.Semaphore(_AT_ONCE)

    async def run(execution: Execution) -> Output:
        async with slots:
            return await execution.run(intake.limit)

    for execution in group:
        execution.announce()
    if len(group) == 1:
        outputs = [await run(group[0])]
    else:
        tasks = [asyncio.create_task(run(execution)) for execution in group]
        try:
            outputs = await asyncio.gather(*tasks)
        finally:  # `gather` gives up at the first that ends badly, while the others still run
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(tasks)
    if any(execution.paged for execution in group):
        sizes = [output.tokens() for output in outputs]
        limit = intake.share(sizes)
        for index, execution in enumerate(group):
            if sizes[index] > limit and execution.paged:
                outputs[index] = await execution.run(limit)
    return intake.results(
        [(each.call, output) for each, output in zip(group, outputs, strict=True)]
    )


class Execution:
    """One call on its way: its arguments are read, it passes the gate, and its tool runs."""

    def __init__(self, host: Host, call: Call) -> None:
        self._host, self.call, self._tool = host, call, host.tools.get(call.name)
        self.redirected = False  # the user declined it, and said what they want
        self._begun = False
        self._running: ToolCall | None = None  # set once the gate has let it through
        self._output: Output | None = None

    @property
    def parallel(self) -> bool:
        if (tool := self._tool) and tool.parallel:
            with suppress(ToolError):
                given, _ = read_arguments(tool.name, tool.arguments, self.call.arguments)
                return tool.parallel(given)
        return tool is not None and tool.read_only

    @property
    def paged(self) -> bool:
        return self._running is not None and self._tool is not None and self._tool.paged

    def announce(self) -> None:
        self._host.session.emit(ToolStarted(self.call))

    async def run(self, limit: int) -> Output:
        async with AsyncExitStack() as stack:  # through `after_tool`, where a formatter may run
            return await self._run(limit, stack)

    async def _run(self, limit: int, stack: AsyncExitStack) -> Output:
        host, self._begun = self._host, True
        started = time.monotonic() - host.permissions.waited
        try:
            output = await self._through_gate(limit, stack)
        except StorageError:
            raise
        except Declined as error:
            self.redirected = isinstance(error, DeclinedWithReason)
            output = Output(str(error), error=True, ended="declined")
        except LowtideError as error:
            output = Output(f"Error: {error}", error=True)
        except OSError as error:
            where = f": {error.filename}" if error.filename else ""
            output = Output(f"Error: {error.strerror or error}{where}", error=True)
        except Exception as error:  # a broken tool must not take the session with it
            host.warn(
                f"The tool {self.call.name} failed: {error!r}",
                code="tool-failed",
                tool=self.call.name,
                error=repr(error),
            )
            output = Output(f"Error: the tool failed with {error!r}", error=True)
        output.seconds = round(max(0, time.monotonic() - host.permissions.waited - started), 4)
        await host.fire("after_tool", self.call, output)
        self._output = output
        return output

    def so_far(self) -> Output:
        """What there is to say of the call once it has been cancelled."""
        if self._output:
            return self._output
        if not self._begun:
            return Output(_NOT_BEGUN, error=True, ended="stopped")
        if self._running is None:
            return Output(_NOT_ALLOWED, error=True, ended="declined")
        partial = self._running.partial or Output("")
        return structs.replace(partial, status=_STOPPED, error=True, ended="stopped")

    async def _through_gate(self, limit: int, stack: AsyncExitStack) -> Output:
        if (tool := self._tool) is None:
            known = ", ".join(self._host.tools)
            raise ToolError(f"There is no tool {self.call.name!r}. Use one of: {known}.")
        if self._running is None:  # a paged tool that runs again asks nobody twice
            given, strict = read_arguments(tool.name, tool.arguments, self.call.arguments)
            understood = structs.replace(self.call, arguments=strict)
            asked = ToolCall(
                host=self._host,
                id=self.call.id,
                limit=limit,
                name=tool.name,
                arguments=given,
                effect=effect_of(understood, str(self._host.workspace), tool.declared),
            )
            await gate.admit(tool, asked, understood)
            self._running = asked
            if recording := (self._host.parent or self._host).recording:
                await stack.enter_async_context(recording(asked))
        self._running.limit = limit
        answer = await tool.run(self._running.arguments, self._running)
        return answer if isinstance(answer, Output) else Output(str(answer))
