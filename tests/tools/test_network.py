"""The sandbox's network. Only servers that a test starts on loopback are ever contacted."""

import asyncio
import re
import shutil
import socket
import socketserver
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest
from scripted import Say, call

from lowtide.core.addresses import HostPattern
from lowtide.core.errors import UsageError
from lowtide.tools import hosts

pytestmark = [
    pytest.mark.usefixtures("sandbox"),
    pytest.mark.skipif(not shutil.which("curl"), reason="needs curl"),
]
SERVER = """import socket
server = socket.create_server(("127.0.0.1", %d))
open("up", "w")
while True:
    client, _ = server.accept()
    client.recv(9999)
    client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nwithin")
    client.close()
"""


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.path, self.headers))
        text = f"{self.headers['host']} {len(body)}\n".encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(text), text))

    do_POST = do_GET

    def do_CONNECT(self):
        """As the user's own proxy, which then answers for the host itself."""
        self.server.seen.append((self.path, self.headers))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    """Every name under `.test` is at this server, and no other has an address."""

    async def resolve(name):
        site.looked_up.append(name)
        if not name.endswith(".test"):
            raise hosts.UnknownHost(f"Cannot find the host {name}.")
        return ["127.0.0.1"]

    monkeypatch.setattr(hosts, "resolve", resolve)
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as site:
        site.seen, site.looked_up, site.port = [], [], site.server_port
        site.address = f"127.0.0.1:{site.port}"
        site.at = lambda name: f"http://{name}.test:{site.port}/"
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        yield site
        site.shutdown()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def serve(bench, number, **more):
    """Start a server as a job, and wait until it listens."""
    bench.put("server.py", SERVER % number)
    said = bench.bash(f"{sys.executable} -I -S server.py", run_in_background=True, **more).text
    bench.bash("until rm up 2>/dev/null; do sleep 0.01; done")
    return said


def test_commands_share_a_loopback_that_the_machine_does_not(bench):
    serve(bench, port := free_port())
    assert bench.bash(f"curl -s localhost:{port}").text == "within"
    socket.create_server(("127.0.0.1", port)).close()
    assert bench.open().bash(f"curl -s localhost:{port}").error


def test_a_subagent_shares_it_too(bench):
    serve(bench, 8000)
    steps = [call("subagent", prompt="Try it."), call("bash", command="curl -s localhost:8000")]
    bench.say("Go.", *(Say(calls=[step]) for step in steps), "It is up.", "Done.")
    assert "within" in bench.server.steps[-2].text


def test_a_port_that_the_user_allows_is_open_while_its_job_runs(bench):
    def fetch(port):
        return bench.run(asyncio.to_thread(lambda: urlopen(f"http://127.0.0.1:{port}").read()))

    port = free_port()
    assert "has not opened" in serve(bench, port, port=port)
    assert f"http://localhost:{port}" in bench.say(f"/ports {port}").text
    assert fetch(port) == b"within"
    assert "No port is open" in bench.say(f"/ports close {port}").text
    with socket.create_server(("127.0.0.1", port)):
        said = serve(bench.open(answer="once"), port, port=port)
    other = int(re.search(r"localhost:(\d+)", said)[1])
    assert other != port and fetch(other) == b"within" and bench.asked[0].cause == "port"
    bench.say("/jobs stop all")
    with socket.socket() as client:
        assert client.connect_ex(("127.0.0.1", other))


@pytest.mark.parametrize(("answer", "asks"), [("once", 3), ("session", 2), ("always", 1)])
def test_the_user_is_asked_by_host(bench, site, answer, asks):
    twice = f"curl -s {site.at('a')} & curl -sp {site.at('a')}; wait"
    bench.open(answer=answer, allow_hosts=[site.address])
    assert bench.bash(twice).text == bench.bash(twice).text == f"a.test:{site.port} 0\n" * 2
    bench.open(answer=answer, allow_hosts=[site.address])
    assert not bench("web_fetch", url=site.at("a")).error
    assert [(asked.cause, asked.subject) for asked in bench.asked] == [("host", "a.test")] * asks


def test_a_host_that_is_not_allowed_is_not_even_looked_up(bench, site):
    bench.open(permission_mode="read-only", allow_hosts=[site.address, "*.a.test"])
    assert "--allow-host b.test" in bench.bash(f"curl -s -o /dev/null {site.at('b')}").text
    assert "--allow-host b.test" in bench("web_fetch", url=site.at("b")).text
    assert "declined" in bench.open(answer="deny").bash(f"curl -sp {site.at('b')}").text
    assert not site.looked_up and not site.seen


def test_an_allowed_name_does_not_open_a_private_address(bench, site):
    bench.open(answer="always", allow_hosts=["*"])
    for command in (f"curl -s {site.at('a')}", f"curl -sp --noproxy '' http://{site.address}"):
        assert "not a public address" in bench.bash(command).text
    assert "--allow-host localhost:PORT" in bench.bash(f"curl -sS {site.address}").text
    assert not site.seen


@pytest.mark.parametrize("entry", ["localhost:{port}", "127.0.0.1"])
def test_a_listed_port_of_the_machine_is_reached(bench, site, entry):
    serve(bench.open(allow_hosts=[entry.format(port=site.port)]), own := free_port())
    text = bench.bash(f"curl -s {site.address} localhost:{own}").text
    assert text == f"{site.address} 0\nwithin"


def test_a_large_upload_passes_and_a_connection_serves_one_host(bench, site):
    bench.open(allow_hosts=[site.address, "a.test"]).put("big", bytes(3_000_000))
    text = bench.bash(f"curl -s --data-binary @big {site.at('a')} {site.at('b')}").text
    assert text.startswith(f"a.test:{site.port} 3000000\n") and len(site.seen) == 1


def test_the_time_that_the_user_takes_is_not_the_commands(bench, site):
    async def slowly(approval):
        await asyncio.sleep(0.7)
        return "session"

    bench.open(allow_hosts=[site.address]).agent.host.permissions.ask = slowly
    assert not bench.bash(f"curl -s {site.at('a')}", timeoutMs=600).error
    assert "Run it again" in bench.bash(f"curl -s -m 0.3 {site.at('b')}").text


def test_a_question_ends_with_the_job_that_raised_it(bench, site):
    async def never(approval):
        raised.set()
        try:
            await asyncio.Future()
        finally:
            ended.set()

    raised, ended = asyncio.Event(), asyncio.Event()
    bench.open().agent.host.permissions.ask = never
    bench.bash(f"curl -s {site.at('a')}", run_in_background=True)
    bench.run(asyncio.wait_for(raised.wait(), 20))
    bench.say("/jobs stop all")
    bench.run(asyncio.wait_for(ended.wait(), 20))
    assert not site.looked_up


def test_a_closed_session_leaves_no_process_or_descriptor(bench, site):
    def held():
        bench.open(allow_hosts=[site.address]).bash(f"git init -q; curl -s {site.address}")
        bench.bash("true")
        bench.close()
        files = [path.readlink().name for path in Path("/proc/self/fd").iterdir() if path.exists()]
        return sum(not name.startswith("socket:") for name in files), len(me.children())

    me = psutil.Process()
    assert held() == held()


def test_the_users_own_proxy_is_used_by_name(bench, site, monkeypatch):
    for name in ("http_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://me:made-up@{site.address}")
    monkeypatch.setenv("no_proxy", ".skip.invalid")
    bench.open(allow_hosts=["*.invalid"])
    text = bench.bash("curl -s http://a.invalid/x; curl -sp http://b.invalid/y; env").text
    assert text.startswith("a.invalid 0\nb.invalid 0\n") and "made-up" not in text
    assert [path for path, _ in site.seen] == ["http://a.invalid/x", "b.invalid:80", "/y"]
    logins = [headers["proxy-authorization"] for _, headers in site.seen]
    assert logins == ["Basic bWU6bWFkZS11cA==", "Basic bWU6bWFkZS11cA==", None]
    assert "Cannot find the host" in bench.bash("curl -s http://a.skip.invalid").text


def test_a_socks_proxy_is_used_too(bench, site, monkeypatch):
    class Socks(socketserver.StreamRequestHandler):
        def handle(self):
            for length, answer in ((4, b"\5\2"), (7, b"\1\0"), (16, b"\5\0\0\1" + bytes(6))):
                heard.append(self.rfile.read(length))
                self.wfile.write(answer)
            Echo(self.request, self.client_address, site)

    heard = []
    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5h://me:pw@127.0.0.1:{proxy.server_address[1]}")
        text = bench.open(allow_hosts=["a.invalid"]).bash("curl -s http://a.invalid").text
    assert text == "a.invalid 0\n"
    assert heard == [b"\5\2\0\2", b"\1\2me\2pw", b"\5\1\0\3\x09a.invalid\0\x50"]


def test_what_is_no_request_is_turned_away(bench, site):
    lines = ["\\xff\\x00", "GET / HTTP/1.0", "CONNECT a.test HTTP/1.0", "CONNECT a;b:1 HTTP/1.0"]
    send = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf '%s\\r\\n\\r\\n' >&3; head -1 <&3;"
    text = bench.open(answer="once").bash("".join(send % line for line in lines)).text
    assert text.count("400 Bad Request") == 4 and not bench.asked


@pytest.mark.parametrize(
    ("entry", "name", "port", "listed"),
    [
        ("PyPI.org.", "pypi.org", 443, True),
        ("pypi.org", "xpypi.org", 443, False),
        ("*.npmjs.org", "registry.npmjs.org", 443, True),
        ("*.npmjs.org", "evilnpmjs.org", 443, False),
        ("例子.测试", "xn--fsqu00a.xn--0zwm56d", 80, True),
        ("a.test:8443", "a.test", 443, False),
        ("10.0.0.0/8", "10.1.2.3", 1, True),
        ("[fd00::1]:80", "fd00::1", 80, True),
    ],
)
def test_a_listed_host_covers_itself_alone(entry, name, port, listed):
    assert HostPattern.parse(entry).has_name(name, port) == listed


@pytest.mark.parametrize("entry", ["https://pypi.org/simple", "", "a b", "a:99999", "a.*"])
def test_what_is_no_host_is_refused_at_the_start(bench, entry):
    with pytest.raises(UsageError, match=r"--allow-host: .* like pypi\.org"):
        bench.open(allow_hosts=[entry])
