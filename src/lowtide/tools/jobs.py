"""Commands that run in the background, and the `job` tool that reads and stops them."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct

from lowtide.core.text import one_line
from lowtide.plugins import Host, Output, Tool, ToolCall, ToolError, within_mode
from lowtide.tools import process

_KEY = "jobs"
_MOST_RUNNING = 32
_LONGEST_WAIT_MS = 600_000


class JobArguments(Struct):
    id: int
    waitMs: Annotated[int, Meta(description="Wait this long for it to end")] = 0
    stop: bool = False


def verdict(ending: process.Ending) -> str:
    if ending == "timeout":
        return "[timed out and was killed; raise timeoutMs, or use run_in_background]"
    if ending == "full":
        return "[killed: no more of its output could be stored]"
    return f"[exit status {ending}]"


class Job:
    def __init__(self, host: Host, command: str, launch: process.Launch) -> None:
        self.command = one_line(command, 100)
        self.unread = host.session.spills.capture()
        self.task = asyncio.create_task(process.run(launch, lambda data: self.unread.write(data)))
        self.end_told = False

    @property
    def state(self) -> str:
        if not self.task.done():
            return "[running]"
        if self.task.cancelled():
            return "[stopped]"
        error = self.task.exception()
        return f"[could not start: {error}]" if error else verdict(self.task.result())

    async def stop(self) -> None:
        self.task.cancel()
        await asyncio.wait([self.task])


class Jobs:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._jobs: dict[int, Job] = {}
        description = "Get a background job's new output, or stop it."
        host.add_tool(Tool("job", description, JobArguments, self._read, approval=within_mode))
        host.on("before_step", self._report)
        host.on("before_compaction", lambda _: self._list())
        host.on("close", self._stop_all)

    def start(self, command: str, launch: process.Launch) -> str:
        if len(self._running()) >= _MOST_RUNNING:
            raise ToolError(f"{_MOST_RUNNING} jobs are running already. Stop one with `job`.")
        # Taken from the log's count, so that a resumed session never uses an id twice.
        number = max([self._host.session.view.seq, *self._jobs]) + 1
        self._jobs[number] = Job(self._host, command, launch)
        self._list()
        return f"Started job {number}."

    async def _read(self, given: JobArguments, call: ToolCall) -> Output:
        if (job := self._jobs.get(given.id)) is None:
            running = "; ".join(self._running()) or "none"
            raise ToolError(f"There is no job {given.id}. Running: {running}.")
        if given.waitMs > 0:
            await asyncio.wait([job.task], timeout=min(given.waitMs, _LONGEST_WAIT_MS) / 1000)
        if given.stop:
            await job.stop()
        output, job.unread = job.unread, call.host.session.spills.capture()
        job.end_told = job.task.done()
        return Output(output, status=job.state, terminal=True)

    def _running(self) -> list[str]:
        return [f"job {n}: {job.command}" for n, job in self._jobs.items() if not job.task.done()]

    def _list(self) -> None:
        session, running = self._host.session, self._running()
        if self._jobs:
            text = "\n".join(["Running in the background:", *running]) if running else ""
            session.note(text, _KEY, shown=False)
        elif _KEY in session.view.notes:
            session.note("", _KEY)
            session.note("The background jobs ended when lowtide last closed. None is running.")

    def _report(self) -> None:
        """Between steps only: a note made during a request would land before its reply."""
        self._list()
        for number, job in self._jobs.items():
            if job.task.done() and not job.end_told:
                job.end_told = True
                self._host.session.note(f"Job {number} has ended: {job.state}")

    async def _stop_all(self) -> None:
        await asyncio.gather(*(job.stop() for job in self._jobs.values()))
