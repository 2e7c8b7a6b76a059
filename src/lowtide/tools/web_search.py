"""The `web_search` tool, on DeepSeek's search, SearXNG, Tavily or Brave. It is offered once a
service is set, and by default when the model is called with a DeepSeek key."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct, field, structs

from lowtide.core.encoding import decode
from lowtide.core.text import one_line
from lowtide.plugins import Host, Section, Tool, ToolCall, ToolError
from lowtide.tools import web

Provider = Literal["deepseek", "searxng", "tavily", "brave"]

_ROOTS = {
    "deepseek": "https://api.deepseek.com/v1",
    "tavily": "https://api.tavily.com",
    "brave": "https://api.search.brave.com/res/v1",
}
_LONGEST_DEEPSEEK_QUERY = 128
_MOST_BYTES = 5_000_000
_SECONDS = 30


class Settings(Section):
    provider: Annotated[Provider | None, Meta(description="The search service.")] = None
    api_key: Annotated[str | None, Meta(description="Its key, usually `${NAME}`.")] = None
    base_url: Annotated[
        str | None, Meta(description="A SearXNG instance, or a gateway to another service.")
    ] = field(default=None, name="baseURL")
    max_results: Annotated[int, Meta(ge=1, le=20, description="Results for each search.")] = 8

    def __post_init__(self) -> None:
        if self.provider == "searxng" and not self.base_url:
            raise ValueError("searxng needs the instance's address. Add baseURL")
        if self.provider is None and (self.api_key or self.base_url):
            raise ValueError("nothing says which service this is for. Add provider")


class Search(Struct):
    query: str


class WebHit(Struct):
    url: str = ""
    title: str | None = None
    snippet: str | None = None
    description: str | None = None
    content: str | None = None
    date: str | None = None
    page_age: str | None = None
    publishedDate: str | None = None


class ServiceAnswer(Struct):
    results: list[WebHit] | None = None
    web: "ServiceAnswer | None" = None


def setup(host: Host, settings: Settings) -> None:
    service = completed(host, settings)

    async def web_search(given: Search, call: ToolCall) -> str:
        hits = (await _search(service, given.query.strip()))[: service.max_results]
        return "\n\n".join(map(_shown, hits)) or "No results."

    if service.provider:
        host.add_tool(Tool("web_search", "Search the web.", Search, web_search, read_only=True))


def completed(host: Host, settings: Settings) -> Settings:
    """The settings with the user's DeepSeek key filled in, which goes to DeepSeek alone."""
    if settings.provider not in (None, "deepseek") or settings.api_key or settings.base_url:
        return settings
    if urlsplit(host.model.base_url).hostname == urlsplit(_ROOTS["deepseek"]).hostname:
        return structs.replace(settings, provider="deepseek", api_key=host.model.config.api_key)
    key = host.settings.environment.get("DEEPSEEK_API_KEY")
    return structs.replace(settings, api_key=key) if settings.provider else settings


async def _search(service: Settings, query: str) -> list[WebHit]:
    if not query:
        raise ToolError("The query is empty.")
    if service.provider != "searxng" and not service.api_key:
        raise ToolError("Search has no key. The user can set apiKey in the row tool-web-search.")
    method, path, request = _request(service, query)
    root = (service.base_url or _ROOTS[service.provider or ""]).rstrip("/")
    local = re.match(r"https?://(localhost|127\.|\[::1\])", root)
    async with web.limited(_SECONDS, "The search"):
        answer = await web.exchange(method, root + path, _MOST_BYTES, proxied=not local, **request)
    status, said = answer.response.status_code, one_line(decode(answer.body[:2000]), 300)
    if status == 403 and service.provider == "searxng":
        said = "the instance must list json under search.formats in its settings"
    if status != 200:
        raise ToolError(f"{service.provider} refused the search with HTTP {status}: {said}")
    try:
        found = msgspec.json.decode(answer.body, type=ServiceAnswer)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ToolError(f"{service.provider} did not answer with results: {said}") from error
    return (found.web or found).results or []


def _request(service: Settings, query: str) -> tuple[str, str, dict[str, Any]]:
    count, key = service.max_results, (service.api_key or "").strip()
    bearer = {"authorization": f"Bearer {key}"}
    match service.provider:
        case "searxng":
            return "GET", "/search", {"params": {"q": query, "format": "json"}}
        case "brave":
            token = {"x-subscription-token": key, "accept": "application/json"}
            return "GET", "/web/search", {"params": {"q": query, "count": count}, "headers": token}
        case "tavily":
            body = {"query": query, "max_results": count}
            return "POST", "/search", {"json": body, "headers": bearer}
    if len(query) > _LONGEST_DEEPSEEK_QUERY:
        raise ToolError(f"A query has at most {_LONGEST_DEEPSEEK_QUERY} characters. Shorten it.")
    return "POST", "/tools/search", {"json": {"query": query, "count": count}, "headers": bearer}


def _shown(hit: WebHit) -> str:
    date = hit.date or hit.page_age or hit.publishedDate
    title = one_line(hit.title or "", 200) + (f" ({date[:10]})" if date else "")
    text = re.sub(r"</?strong>", "", hit.snippet or hit.description or hit.content or "")
    return "\n".join(line for line in (title, hit.url, one_line(text, 500)) if line)
