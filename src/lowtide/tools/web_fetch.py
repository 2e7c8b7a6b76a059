"""The `web_fetch` tool: a public web page as Markdown. See `hosts` for which it reaches."""

import asyncio
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urljoin

from msgspec import Meta, Struct, structs

from lowtide.core.addresses import Address, host_name, is_public
from lowtide.core.encoding import decode, encoding_of
from lowtide.plugins import Approval, Host, Output, Section, Tool, ToolCall, ToolError
from lowtide.tools import web
from lowtide.tools.hosts import Hosts

if TYPE_CHECKING:
    import httpx2

_MOST_REDIRECTS = 10
_PORTS = {"http": 80, "https": 443}
_ACCEPT = "text/markdown, text/html;q=0.9, */*;q=0.5"
_CLUTTER = ("script", "style", "noscript", "template", "svg", "nav", "iframe", "button")


class Settings(Section):
    allow: Annotated[
        list[str],
        Meta(description="Host names, addresses or networks to fetch from though private."),
    ] = []
    max_bytes: Annotated[int, Meta(gt=0, description="How much of a page is read.")] = 5_000_000
    timeout_seconds: Annotated[
        float, Meta(gt=0, description="The limit for one fetch, with its redirects.")
    ] = 30


class Fetch(Struct):
    url: str


def setup(host: Host, settings: Settings) -> None:
    async def web_fetch(given: Fetch, call: ToolCall) -> Output:
        async with web.limited(settings.timeout_seconds, "The fetch") as limit:
            url, answer = await _follow(given.url.strip(), call, settings, limit)
        response = answer.response
        notes = [] if response.is_success else [f"[HTTP {response.status_code}]"]
        notes += [f"[only the first {len(answer.body):,} bytes were read]"] if answer.cut else []
        text = await asyncio.to_thread(_as_text, url, answer)
        return Output(text, status="\n".join(notes), error=not response.is_success)

    async def approval(given: Fetch, call: ToolCall) -> Approval | None:
        async with web.limited(settings.timeout_seconds, "The fetch"):
            import httpx2

            url = httpx2.URL(given.url.strip())
            hosts = Hosts(host, private=settings.allow)
            return hosts.approval(*_destination(url), tool=call.name, action=str(url))

    description = "Fetch a public URL as Markdown."
    host.add_tool(
        Tool("web_fetch", description, Fetch, web_fetch, read_only=True, approval=approval)
    )


async def _follow(
    given: str, call: ToolCall, settings: Settings, limit: asyncio.Timeout
) -> tuple[str, web.Fetched]:
    import httpx2

    url, hosts = httpx2.URL(given), Hosts(call.host, private=settings.allow)
    allowed = {_destination(url)[0]}  # by the gate
    for _ in range(_MOST_REDIRECTS + 1):
        name, port = _destination(url)
        asked = hosts.approval(name, port, tool=call.name, action=str(url))
        if asked and name not in allowed:
            with web.paused(limit):
                await call.host.permissions.require(structs.replace(asked, call=call.id))
            allowed.add(name)
        answer = await _get(url, await hosts.addresses(name, port), settings)
        if not answer.response.has_redirect_location:
            return str(url), answer
        url = url.join(answer.response.headers["location"])
    raise ToolError(f"The page redirects more than {_MOST_REDIRECTS} times.")


def _destination(url: "httpx2.URL") -> tuple[str, int]:
    with suppress(ValueError):
        if url.scheme in _PORTS and 0 <= (url.port or 0) < 65536:
            return host_name(url.raw_host.decode()), url.port or _PORTS[url.scheme]
    raise ToolError(f"{url} is not an http or https URL.")


async def _get(url: "httpx2.URL", addresses: list[Address], settings: Settings) -> web.Fetched:
    import httpx2

    async def at(address: Address) -> web.Fetched:
        return await web.exchange(
            "GET",
            url.copy_with(host=str(address)),
            settings.max_bytes,
            proxied=is_public(address),
            headers={"host": url.netloc.decode(), "accept": _ACCEPT},
            extensions={"sni_hostname": url.raw_host.decode()},
        )

    for address in addresses[:-1]:
        with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
            return await at(address)
    return await at(addresses[-1])


def _as_text(url: str, answer: web.Fetched) -> str:
    response = answer.response
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if "html" in kind:
        return _markdown(url, answer.body, response.charset_encoding)
    stated = response.encoding if response.charset_encoding else None
    if kind == "application/pdf" or not (encoding := stated or encoding_of(answer.body)):
        raise ToolError(f"That is {kind}, not text. Download it with bash.")
    return decode(answer.body, encoding)


def _markdown(url: str, html: bytes, charset: str | None) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser", from_encoding=charset)
    for clutter in page.find_all(_CLUTTER):
        clutter.decompose()
    for tag, attribute in (("a", "href"), ("img", "src")):
        for element in page.find_all(tag):
            target = str(element.attrs.pop(attribute, "#"))
            if not target.startswith(("#", "data:", "javascript:")):
                with suppress(ValueError):
                    element[attribute] = urljoin(url, target)
    converter = MarkdownConverter(
        heading_style="atx", escape_underscores=False, escape_asterisks=False
    )
    try:
        text = converter.convert_soup(page)
    except RecursionError:  # tags that are never closed nest without end
        text = page.get_text("\n")
    return re.sub(r"\n{3,}", "\n\n", text).strip()
