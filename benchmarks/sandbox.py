"""What the sandbox adds to a command, and how fast its proxy is."""

import os
import subprocess
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

from scripted import Say, call

from benchmarks.harness import Bench, Site, Table, require

_MEGABYTE = bytes(10**6)


def measure(bench: Bench) -> Iterator[Table]:
    table = Table(
        "A command in the sandbox",
        "From the model's answer to the next request, for `true`. The first opens the sandbox.",
        ("workspace", "mode", "first ms", "later p50 ms"),
    )
    steps = bench.size(60, 5)
    for objects in (0, 5_000):
        for sandbox in (True, False):
            with bench.site() as site:
                if objects:
                    _make_repository(site, objects)
                script = [Say(calls=[call("bash", command=f"true {n}")]) for n in range(steps)]
                first, *later = site.server.gaps(site.turn(script, sandbox=sandbox).requests)
                where = f"{objects:,} loose git objects" if objects else "no repository"
                table.add(where, "default" if sandbox else "full-access", first, median(later))
    yield table
    yield _download(bench, megabytes=bench.size(1_000, 50))


def _make_repository(site: Site, objects: int) -> None:
    for number in range(objects):
        (site.workspace / f"{number}.txt").write_text(str(number))
    subprocess.run("git init -q && git add .", shell=True, cwd=site.workspace, check=True)
    for folder, _, _ in os.walk(site.workspace / ".git"):
        os.utime(folder, (0, 0))  # as in a repository that was not made this second


def _download(bench: Bench, megabytes: int) -> Table:
    class Zeros(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            for _ in range(megabytes):
                self.wfile.write(_MEGABYTE)

    table = Table("The sandbox's proxy", "One download from loopback.", ("MB", "MB a second"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Zeros) as server, bench.site() as site:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.configure({"permissions": {"allowHosts": ["127.0.0.1"]}})
        figures = "-w '%{size_download} %{time_total}'"
        command = f"curl -sp -o /dev/null {figures} http://127.0.0.1:{server.server_port}"
        run = site.turn([Say(calls=[call("bash", command=command)])], sandbox=True)
        server.shutdown()
        size, seconds = map(float, site.server.result[run.requests[-1]].split())
        require(size == megabytes * 10**6, "the download was cut short")
        table.add(megabytes, megabytes / seconds)
    return table
