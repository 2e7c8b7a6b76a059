"""Commands that run in the background: the `job` tool for the model, and `/jobs` for the user."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Annotated, Protocol

from msgspec import Meta, Struct

from lowtide.core.errors import UsageError
from lowtide.core.figures import seconds
from lowtide.core.phrase import Phrase, Text
from lowtide.core.text import one_line
from lowtide.plugins import Command, Host, Output, Tool, ToolCall, ToolError, within_mode
from lowtide.tools import process
from lowtide.tools.live_output import LiveOutput

_KEY = "jobs"
_MOST_RUNNING = 32
_LONGEST_WAIT_MS = 600_000
_ENDED_LISTED = 10


class JobArguments(Struct):
    id: int
    waitMs: Annotated[int, Meta(description="Wait this long for it to end")] = 0
    stop: bool = False


class JobWork(Protocol):
    def __call__(
        self, sink: process.Sink, /, *, notes: list[str]
    ) -> Coroutine[None, None, process.Ending]: ...


def verdict(ending: process.Ending) -> str:
    if ending == "timeout":
        return "[timed out and was killed; raise timeoutMs, or use run_in_background without it]"
    if ending == "full":
        return "[killed: no more of its output could be stored]"
    return f"[exit status {ending}]"


def status_of(notes: list[str], last: str) -> str:
    return "\n".join([*(f"[{note}]" for note in notes), last]).rstrip()


class Job:
    def __init__(self, host: Host, command: str, run: JobWork) -> None:
        self.command, self.started = one_line(command, 100), time.monotonic()
        self.unread = host.session.spills.capture()
        self.notes: list[str] = []
        self.live: LiveOutput | None = None  # while the model waits for it
        self.end_told = False
        self._stopped = "[stopped]"
        self.task = asyncio.create_task(run(self._take, notes=self.notes))

    @property
    def state(self) -> str:
        if not self.task.done():
            return "[running]"
        if self.task.cancelled():
            return self._stopped
        error = self.task.exception()
        return f"[could not start: {error}]" if error else verdict(self.task.result())

    async def stop(self, *, by_user: bool = False) -> None:
        if self.task.cancel() and by_user:
            self._stopped = "[stopped by the user]"
        await asyncio.wait([self.task])

    def _take(self, data: bytes) -> bool:
        if self.live:
            self.live.write(data)
        return self.unread.write(data)


class Jobs:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._jobs: dict[int, Job] = {}
        description = "Get a background job's new output, or stop it."
        host.add_tool(Tool("job", description, JobArguments, self._read, approval=within_mode))
        host.add_command(
            Command(
                name="jobs",
                help="List the background jobs, or stop some",
                run=self._command,
                usage="[stop ID|all]",
                values=lambda: [f"stop {number}" for number in self._running()],
            )
        )
        host.on("before_step", self._report)
        host.on("before_compaction", lambda _: self._list())
        host.on("close", self._stop_all)

    def require_room(self) -> None:
        if len(self._running()) >= _MOST_RUNNING:
            raise ToolError(f"{_MOST_RUNNING} jobs are running already. Stop one with `job`.")

    def start(self, command: str, run: JobWork, *, at_end: Callable[[], None] | None = None) -> int:
        # Taken from the log's count, so that a resumed session never uses an id twice.
        number = max([self._host.session.view.seq, *self._jobs]) + 1
        job = self._jobs[number] = Job(self._host, command, run)
        self._host.jobs[number] = job.command
        job.task.add_done_callback(lambda _: self._host.jobs.pop(number))
        if at_end:
            job.task.add_done_callback(lambda _: at_end())
        self._list()
        return number

    async def _read(self, given: JobArguments, call: ToolCall) -> Output:
        if (job := self._jobs.get(given.id)) is None:
            running = "; ".join(self._described()) or "none"
            raise ToolError(f"There is no job {given.id}. Running: {running}.")
        spills = self._host.session.spills
        if given.waitMs > 0:
            job.live = live = LiveOutput(call.show, spills.redactor)
            try:
                await asyncio.wait([job.task], timeout=min(given.waitMs, _LONGEST_WAIT_MS) / 1000)
            finally:
                job.live = None
                live.close()
        if given.stop:
            await job.stop()
        output, job.unread = job.unread, spills.capture()
        job.end_told = job.task.done()
        status = status_of(job.notes, job.state)
        job.notes.clear()
        return Output(output, status=status, terminal=True)

    async def _command(self, argument: str) -> Text:
        running = self._running()
        match argument.split():
            case []:
                pass
            case ["stop", "all"]:
                await asyncio.gather(*(job.stop(by_user=True) for job in running.values()))
            case ["stop", wanted] if wanted in map(str, running):
                await running[int(wanted)].stop(by_user=True)
            case ["stop", wanted]:
                raise UsageError(
                    f"No job {wanted} is running. /jobs lists them.", code="no-job", job=wanted
                )
            case _:
                raise UsageError(
                    "Write /jobs, /jobs stop ID or /jobs stop all.",
                    code="usage",
                    usage="/jobs [stop ID|all]",
                )
        ended = [number for number, job in self._jobs.items() if job.task.done()]
        listed = sorted([*ended[-_ENDED_LISTED:], *self._running()])
        return "\n".join(map(self._row, listed)) or Phrase("There is no background job.")

    def _row(self, number: int) -> str:
        job = self._jobs[number]
        running = f"[running for {seconds(time.monotonic() - job.started)}]"
        return f"{number}  {job.state if job.task.done() else running}  {job.command}"

    def _running(self) -> dict[int, Job]:
        return {number: job for number, job in self._jobs.items() if not job.task.done()}

    def _described(self) -> list[str]:
        return [f"job {number}: {job.command}" for number, job in self._running().items()]

    def _list(self) -> None:
        session, running = self._host.session, self._described()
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
