"""The `web_fetch` tool: a public web page as Markdown. Private addresses are refused."""

import asyncio
import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urljoin

from msgspec import Meta, Struct

from lowtide.plugins import Host, Output, Section, Tool, ToolCall, ToolError
from lowtide.tools import web

if TYPE_CHECKING:
    import httpx2

_MOST_REDIRECTS = 10
_ACCEPT = "text/markdown, text/html;q=0.9, */*;q=0.5"
_CLUTTER = ("script", "style", "noscript", "template", "svg", "nav", "iframe", "button")
_NAT64 = ip_network("64:ff9b::/96")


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
        async with web.limited(settings.timeout_seconds, "The fetch"):
            url, answer = await _follow(given.url.strip(), settings)
        response = answer.response
        notes = [] if response.is_success else [f"[HTTP {response.status_code}]"]
        notes += [f"[only the first {len(answer.body):,} bytes were read]"] if answer.cut else []
        text = await asyncio.to_thread(_as_text, url, answer)
        return Output(text, status="\n".join(notes), error=not response.is_success)

    description = "Fetch a public URL as Markdown."
    host.add_tool(Tool("web_fetch", description, Fetch, web_fetch, read_only=True))


async def resolve(name: str) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        raise ToolError(f"Cannot find the host {name}: {error.strerror}.") from error
    return [*dict.fromkeys(str(entry[4][0]) for entry in found)]


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[12:]) if address in _NAT64 else None
        if inner := inner or address.ipv4_mapped or address.sixtofour:
            return is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


async def _follow(given: str, settings: Settings) -> tuple[str, web.Answer]:
    import httpx2

    url = httpx2.URL(given)
    for _ in range(_MOST_REDIRECTS + 1):
        if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 65536:
            raise ToolError(f"{url} is not an http or https URL.")
        answer = await _get(url, settings)
        if not answer.response.has_redirect_location:
            return str(url), answer
        url = url.join(answer.response.headers["location"])
    raise ToolError(f"The page redirects more than {_MOST_REDIRECTS} times.")


async def _get(url: "httpx2.URL", settings: Settings) -> web.Answer:
    """Connect to an address that was checked: a second look-up could give another."""
    import httpx2

    name = url.raw_host.decode()
    addresses = [ip_address(address) for address in await resolve(name)]
    for address in addresses:
        if not is_public(address) and not _is_allowed(name, address, settings.allow):
            raise ToolError(
                f"Refused: {name} is at {address}, which is not a public address. "
                "The user can list it under `allow` in the row tool-web-fetch."
            )

    async def at(address: IPv4Address | IPv6Address) -> web.Answer:
        return await web.exchange(
            "GET",
            url.copy_with(host=str(address)),
            settings.max_bytes,
            proxied=is_public(address),
            headers={"host": url.netloc.decode(), "accept": _ACCEPT},
            extensions={"sni_hostname": name},
        )

    for address in addresses[:-1]:
        with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
            return await at(address)
    return await at(addresses[-1])


def _is_allowed(name: str, address: IPv4Address | IPv6Address, allowed: list[str]) -> bool:
    for entry in allowed:
        with suppress(ValueError):  # it is a name, and not this one
            if entry.lower() == name or address in ip_network(entry, strict=False):
                return True
    return False


def _as_text(url: str, answer: web.Answer) -> str:
    response = answer.response
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if "html" in kind:
        return _markdown(url, answer.body, response.charset_encoding)
    text = answer.body.decode(response.encoding or "utf-8", errors="replace")
    if "\0" in text or kind == "application/pdf":
        raise ToolError(f"That is {kind}, not text. Download it with bash.")
    return text.removeprefix("\ufeff")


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
