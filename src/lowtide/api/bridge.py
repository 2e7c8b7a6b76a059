"""Where synchronous callers and callbacks meet the one async implementation."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from inspect import isawaitable, iscoroutinefunction
from typing import Any, TypeVar

T = TypeVar("T")


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` to its end. This works in a notebook too, whose thread has a loop running."""

    def run() -> T:
        # A factory of its own leaves the thread's current loop as the host set it.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(work)

    if asyncio._get_running_loop() is None:
        return run()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, run).result()


async def called(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """A plain function runs in a thread, so that it does not hold up the loop."""
    if iscoroutinefunction(function):
        return await function(*arguments, **named)
    result = await asyncio.to_thread(function, *arguments, **named)
    return await result if isawaitable(result) else result
