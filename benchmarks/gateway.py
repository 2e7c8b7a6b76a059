"""What the gateway adds to a request and to a chunk, and the memory that it takes.

CliffCompaction's proxy is measured beside it if `cliff` is on the PATH
(`uv tool install cliffcompaction==0.1.0`). Both ends are bare sockets on loopback, so that nearly
all of the time is the proxy's.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from statistics import median, quantiles
from threading import Event, Thread
from typing import Any

import psutil
from driver import COMMAND
from scripted import SUMMARY, Say, Seen, ToolCall
from scripted.formats import Messages, sse

from benchmarks.harness import WINDOW, Bench, Table, require
from benchmarks.inputs import source

MEGABYTE = 1_000_000
_WARM_UP, _CHUNKS, _STREAMS = 80, 500, 200
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_ASKED = Seen("anthropic", "", {}, 0, body={"stream": True}, model="m")


class Upstream(ThreadingHTTPServer):
    """Reads no request. It answers with `say`, and `mode` may make it drip or hold the reply."""

    daemon_threads, request_queue_size = True, 512

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.say, self.mode, self.released, self.size = Say("Done."), "", Event(), 0
        Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: object) -> None:
        pass  # a proxy that is stopped hangs up


class _Handler(BaseHTTPRequestHandler):
    server: Upstream
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        size, server = len(self.rfile.read(int(self.headers["content-length"]))), self.server
        summary, cached = "x-request-purpose" in self.headers, server.size
        server.size = server.size if summary else size
        usage = {
            "input": size // 4,
            "output": 30,
            "cached": cached // 4 * (cached <= size),
            "written": 0,
        }
        content, ending = Messages().stream(_ASKED, Say(SUMMARY) if summary else server.say, usage)
        self.wfile.write(_HEAD + _chunk(b"".join(map(sse, content))))
        if server.mode == "hold":
            server.released.wait()
        for _ in range(_CHUNKS if server.mode == "drip" else 0):
            time.sleep(0.003)
            self.wfile.write(_chunk(b": %d\n\n" % time.monotonic_ns()))
        self.wfile.write(_chunk(b"".join(map(sse, ending))) + _chunk(b""))

    def log_message(self, *_: object) -> None:
        pass


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


class Conversation:
    """A history in Messages form, which grows by a call and its result at each step."""

    def __init__(self, name: object, size: int) -> None:
        self.name, self._rng = str(name), Random(1)
        self._messages = [json.dumps({"role": "user", "content": f"Carry on with parser {name}."})]
        while size > 0:
            self.step()
            size -= len(self._messages[-1]) + len(self._messages[-2])

    def next_reply(self) -> Say:
        number = len(self._messages)
        return Say(
            calls=[ToolCall("read", json.dumps({"file_path": f"m{number}.py"}), f"c{number}")]
        )

    def step(self) -> None:
        (made,) = self.next_reply().calls
        use = {"type": "tool_use", "id": made.id, "name": made.name, "input": made.args}
        result = {"type": "tool_result", "tool_use_id": made.id, "content": source(self._rng)}
        for role, block in (("assistant", use), ("user", result)):
            self._messages.append(
                json.dumps({"role": role, "content": [block]}, ensure_ascii=False)
            )

    def send(self, connection: HTTPConnection) -> tuple[HTTPResponse, float]:
        """The response, and the milliseconds from the request's start until its head."""
        rest = {"model": "m", "max_tokens": 8192, "stream": True, "tools": [{"name": "read"}]}
        body = f'{json.dumps(rest)[:-1]}, "messages": [{",".join(self._messages)}]}}'.encode()
        headers = {"x-api-key": "k", "x-session-id": self.name, "content-type": "application/json"}
        started = time.perf_counter()
        connection.request("POST", "/v1/messages", body, headers)
        response = connection.getresponse()
        require(response.status == 200, f"a request got {response.status}")
        return response, (time.perf_counter() - started) * 1e3


Proxy = tuple[int, psutil.Process]  # its port
Timed = tuple[list[float], float]  # each one's milliseconds, and the CPU's for all


@contextmanager
def _proxy(name: str, upstream: Upstream, *, folding: bool) -> Iterator[Proxy]:
    url = f"http://127.0.0.1:{upstream.server_port}"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="bench-") as home:
        prices = {"input": 0.3, "cacheRead": 0.006, "output": 1.2}
        model = {"id": "m", "config": {"baseURL": url, "contextWindow": WINDOW, "prices": prices}}
        planner = {"id": "context-planner", "disabled": not folding}
        Path(home, "config.yml").write_text(json.dumps({"models": [model], "plugins": [planner]}))
        command: list[Any] = [COMMAND, "gateway", "--upstream", url]
        if name == "CliffCompaction":
            command = ["cliff", "serve", "--anthropic-upstream", url, "--openai-upstream", url]
            command += ["--host", "127.0.0.1", "--threshold", 64_000 if folding else WINDOW]
        kept = {
            key: os.environ[key] for key in ("PATH", "PYTHONPYCACHEPREFIX") if key in os.environ
        }
        with subprocess.Popen(
            [*map(str, command), "--port", str(port)],
            env=kept | {"HOME": home, "LOWTIDE_HOME": home},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                while not _listens(port):
                    require(process.poll() is None, f"{name} did not start")
                    time.sleep(0.05)
                yield port, psutil.Process(process.pid)
            finally:
                process.kill()


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def _requests(port: int, process: psutil.Process, upstream: Upstream, steps: int) -> Timed:
    """The history passes a megabyte half way through. Before the timing, a fold has had time."""
    conversation = Conversation("timed", MEGABYTE - (_WARM_UP + steps // 2) * 2_300)

    def step() -> float:
        upstream.say = conversation.next_reply()
        response, took = conversation.send(connection)
        response.read()
        conversation.step()
        return took

    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for _ in range(_WARM_UP):
            step()
        before = _cpu(process)
        return [step() for _ in range(steps)], _cpu(process) - before


def _chunks(port: int, process: psutil.Process, upstream: Upstream) -> Timed:
    upstream.mode, before = "drip", _cpu(process)
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        lines = iter(Conversation("drip", 0).send(connection)[0].readline, b"")
        times = [(time.monotonic_ns() - int(line[2:])) / 1e6 for line in lines if line[:1] == b":"]
    upstream.mode = ""
    require(len(times) == _CHUNKS, "chunks were lost")
    return times, _cpu(process) - before


def _cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2]) * 1e3


def _added(timed: Timed, direct: Timed) -> tuple[float, float, float]:
    (times, cpu), base = timed, median(direct[0])
    return median(times) - base, quantiles(times, n=20)[-1] - base, cpu / len(times)


def _megabytes(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6


def measure(bench: Bench) -> Iterator[Table]:
    names = ["lowtide", *(["CliffCompaction"] if shutil.which("cliff") else [])]
    upstream = Upstream()
    yield _delay(bench, names, upstream)
    yield _memory(bench, names, upstream)
    upstream.shutdown()


def _delay(bench: Bench, names: list[str], upstream: Upstream) -> Table:
    steps = bench.size(100, 30)
    delay = Table(
        "Gateway: added delay",
        "Milliseconds more than with no proxy, until the response's head or a chunk arrives."
        " CPU is the proxy's mean, for the response too.",
        ("proxy", "what", "p50 ms", "p95 ms", "CPU ms"),
    )
    direct = _requests(upstream.server_port, psutil.Process(), upstream, steps)
    direct_chunks = _chunks(upstream.server_port, psutil.Process(), upstream)
    for name in names:
        for what, folding in (("1 MB request, folded", True), ("1 MB request, sent whole", False)):
            with _proxy(name, upstream, folding=folding) as proxy:
                delay.add(name, what, *_added(_requests(*proxy, upstream, steps), direct))
                require((upstream.size < MEGABYTE * 0.9) == folding, f"{name}: not {what}")
                if not folding:
                    delay.add(
                        name, "streamed chunk", *_added(_chunks(*proxy, upstream), direct_chunks)
                    )
    return delay


def _memory(bench: Bench, names: list[str], upstream: Upstream) -> Table:
    memory = Table("Gateway: memory", "Resident, of one process.", ("proxy", "after", "MB"))
    large, small = Conversation("large", MEGABYTE), Conversation("small", 20_000)
    streams, conversations = bench.size(_STREAMS, 20), bench.size(10_000, 400)
    for name in names:
        with _proxy(name, upstream, folding=True) as (port, process), ExitStack() as stack:
            upstream.mode, upstream.released = "hold", Event()
            responses = []
            # CliffCompaction has 100 connections, and any further request waits for one.
            for number in range(streams if name == "lowtide" else min(streams, 100)):
                connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", port)))
                large.name = f"large {number}"
                responses.append(large.send(connection)[0])
            memory.add(
                name, f"{len(responses)} open streams, each of a 1 MB request", _megabytes(process)
            )
            upstream.mode = ""
            upstream.released.set()
            require(all(b"message_stop" in each.read() for each in responses), "a stream broke")
        with (
            _proxy(name, upstream, folding=True) as (port, process),
            closing(HTTPConnection("127.0.0.1", port)) as connection,
        ):
            for number in range(1, conversations + 1):
                small.name = f"small {number}"
                small.send(connection)[0].read()
                if number in (conversations // 4, conversations):
                    memory.add(name, f"{number:,} conversations of 20 kB", _megabytes(process))
    return memory
