"""Only this file's own loopback server is ever contacted."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

import pytest
from msgspec import structs

from lowtide.core.addresses import is_public
from lowtide.core.errors import UsageError
from lowtide.tools import hosts, web_search

RESOLVE = hosts.resolve


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(self)
        if (page := self.server.pages.get(urlsplit(self.path).path)) is None:
            self.rfile.read()  # silent until the client hangs up
            return
        status, body, headers = page
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode() if isinstance(body, str) else body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    async def resolve(name):
        site.looked_up.append(name)
        return ["127.0.0.1"]

    monkeypatch.setattr(hosts, "resolve", resolve)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.pages, site.seen, site.looked_up = {}, [], []
        site.url = f"http://docs.test:{site.server_port}"
        site.local = f"http://127.0.0.1:{site.server_port}"
        site.serve = lambda path, body, status=200, **headers: site.pages.update(
            {path: (status, body, headers)}
        )
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        yield site
        site.shutdown()


def allowing(**config):
    return {"id": "tool-web-fetch", "config": {"allow": ["docs.test"], **config}}


def test_a_page_becomes_markdown_from_the_address_that_was_checked(bench, site):
    html = '<meta charset=gbk><script>x()</script><h1>潮汐</h1><p>See <a href="b">a_b</a>.</p>'
    site.serve("/old", "", 302, location="/docs/a")
    site.serve("/docs/a", html.encode("gbk"), content_type="text/html")
    text = bench.open(allowing())("web_fetch", url=f"{site.url}/old").text
    assert text == f"# 潮汐\n\nSee [a_b]({site.url}/docs/b)."
    assert site.looked_up == ["docs.test"] * 2
    assert site.seen[0].headers["host"] == site.url.removeprefix("http://")


def test_loopback_is_refused_by_the_real_resolver(bench, site, monkeypatch):
    monkeypatch.setattr(hosts, "resolve", RESOLVE)
    site.serve("/", "private")
    for name in ("127.0.0.1", "localhost", "2130706433"):
        text = bench("web_fetch", url=f"http://{name}:{site.server_port}/").text
        assert "not a public address" in text
    assert not site.seen
    assert (
        bench.open(allowing(allow=["127.0.0.0/8"]))("web_fetch", url=site.local).text == "private"
    )


def test_each_redirect_is_checked(bench, site):
    site.serve("/a", "", 307, location=f"{site.local}/private")
    site.serve("/b", "", 307, location=f"file://{bench.outside}/a")
    site.serve("/loop", "", 302, location="/loop")
    bench.open(allowing())
    assert "not a public address" in bench("web_fetch", url=f"{site.url}/a").text
    assert bench("web_fetch", url=f"{site.url}/b").error
    assert [request.path for request in site.seen] == ["/a", "/b"]
    assert "redirects more than" in bench("web_fetch", url=f"{site.url}/loop").text


def test_a_redirect_to_another_host_asks_again(bench, site):
    site.serve("/a", "", 302, location=f"http://other.test:{site.server_port}/b")
    site.serve("/b", "潮汐表已经更新，请查看".encode("gbk"))
    bench.open(answer="once", allow_hosts=["127.0.0.1"])
    assert bench("web_fetch", url=f"{site.url}/a").text == "潮汐表已经更新，请查看"
    assert [approval.subject for approval in bench.asked] == ["docs.test", "other.test"]


def test_addresses_are_judged_by_where_they_lead():
    private = "10.0.0.1 100.64.0.1 169.254.0.1 0.0.0.0 224.0.0.1 ::1 fd00::1 fe80::1 fec0::1"
    wrapped = "::ffff:127.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1:: ::127.0.0.1"
    assert not any(is_public(ip_address(a)) for a in f"{private} {wrapped}".split())
    assert all(is_public(ip_address(a)) for a in ("1.2.3.4", "2600::1", "64:ff9b::1.2.3.4"))


def test_size_and_time_are_limited(bench, site):
    site.serve("/big", gzip.compress(b"a" * 20_000_000, 1), content_encoding="gzip")
    text = bench.open(allowing(maxBytes=1000))("web_fetch", url=f"{site.url}/big").text
    assert text == "a" * 1000 + "\n[only the first 1,000 bytes were read]"
    bench.open(allowing(timeoutSeconds=0.2))
    assert "took over 0.2 s" in bench("web_fetch", url=f"{site.url}/silent").text


def test_odd_answers_are_plain_results(bench, site):
    site.serve("/gone", "No such page", 404)
    site.serve("/a.pdf", b"%PDF\0", content_type="application/pdf")
    site.serve("/deep", "<div>" * 1500 + "bottom", content_type="text/html")
    bench.open(allowing())
    assert bench("web_fetch", url=f"{site.url}/gone").text == "No such page\n[HTTP 404]"
    assert "not text" in bench("web_fetch", url=f"{site.url}/a.pdf").text
    assert bench("web_fetch", url=f"{site.url}/deep").text == "bottom"


HIT = {"title": "Tides", "url": "https://example.com/t"}
SERVICES = {
    "deepseek": ("/tools/search", {"results": [HIT | {"snippet": "Low", "content": None}]}),
    "tavily": ("/search", {"results": [HIT | {"content": "Low"}]}),
    "searxng": ("/search", {"results": [HIT | {"content": "Low", "publishedDate": None}]}),
    "brave": ("/web/search", {"web": {"results": [HIT | {"description": "<strong>Low</strong>"}]}}),
}


def searching(site, provider):
    config = {"provider": provider, "baseURL": site.local, "apiKey": "search-key-123"}
    return {"id": "tool-web-search", "config": config}


@pytest.mark.parametrize("provider", SERVICES)
def test_each_search_service_is_asked_in_its_own_way(bench, site, provider):
    path, answer = SERVICES[provider]
    site.serve(path, json.dumps(answer))
    text = bench.open(searching(site, provider))("web_search", query="潮 & tide").text
    assert text == "Tides\nhttps://example.com/t\nLow"
    (request,) = site.seen
    if provider in ("deepseek", "tavily"):
        assert json.loads(request.body)["query"] == "潮 & tide"
        assert request.headers["authorization"] == "Bearer search-key-123"
    else:
        assert parse_qs(urlsplit(request.path).query)["q"] == ["潮 & tide"]
        assert ("x-subscription-token" in request.headers) == (provider == "brave")


def test_a_refused_search_says_why_without_the_key(bench, site):
    site.serve("/search", '{"detail": {"error": "search-key-123 is over its plan"}}', 432)
    text = bench.open(searching(site, "tavily"))("web_search", query="tide").text
    assert "HTTP 432" in text and "over its plan" in text and "search-key-123" not in text
    with pytest.raises(UsageError, match="baseURL"):
        bench.open({"id": "tool-web-search", "config": {"provider": "searxng"}})


def test_the_models_key_is_used_for_search_only_at_deepseek(bench, site):
    host = bench.open().agent.host
    assert "web_search" not in host.tools
    host.model = structs.replace(host.model, base_url="https://api.deepseek.com")
    service = web_search.completed(host, web_search.Settings())
    assert (service.provider, service.api_key) == ("deepseek", bench.key)
    for other in (web_search.Settings("tavily"), web_search.Settings("deepseek", None, site.local)):
        assert web_search.completed(host, other).api_key is None
