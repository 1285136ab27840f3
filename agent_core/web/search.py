"""Asks a search service. One that fails is reported, so a query goes only where it was meant to."""

import json
import re
from dataclasses import dataclass
from html import unescape
from typing import Any
from urllib.parse import urlencode

from agent_core.core import Core
from agent_core.web.client import WebClient
from agent_core.web.guard import WebError
from agent_core.web.proxy import Proxy
from agent_core.web.settings import SearchSettings
from config.errors import KeryxError, SetupError

Hit = dict[str, Any]
_NEEDS = {"searxng": "searxng_url", "brave": "brave_api_key", "tavily": "tavily_api_key"}
_SNIPPET_CHARACTERS = 500
_BRAVE_WORDS = 50


@dataclass(frozen=True)
class _Search:
    core: Core
    settings: SearchSettings
    query: str
    count: int
    period: str | None

    async def searxng(self) -> list[Hit]:
        asked = _given(q=self.query, format="json", time_range=self.period)
        answer = await self._json(
            f"{str(self.settings.searxng_url).removesuffix('/search')}/search?{urlencode(asked)}",
            "Add json to search.formats in its settings.yml.",
            if_limited="Its limiter turns programs away: add Keryx to pass_ip in its limiter.toml.",
        )
        if not answer["results"] and (down := answer.get("unresponsive_engines")):
            raise WebError(f"SearXNG found nothing, and these engines failed: {down}.")
        return [hit for hit in answer["results"] if hit.get("url")]  # Some are mere tables.

    async def brave(self) -> list[Hit]:
        if len(self.query.split()) > _BRAVE_WORDS:  # Its refusal would pass for one of the key.
            raise WebError(f"Brave takes up to {_BRAVE_WORDS} words.", fix="Shorten the query.")
        asked = _given(
            q=self.query, count=self.count, freshness=self.period and f"p{self.period[0]}"
        )
        answer = await self._json(
            f"{self.settings.brave_base_url}/res/v1/web/search?{urlencode(asked)}",
            "Check BRAVE_API_KEY.",
            {"X-Subscription-Token": self._key("brave")},
        )
        return [
            hit | {"content": hit.get("description"), "publishedDate": hit.get("page_age")}
            for hit in (answer.get("web") or {}).get("results", ())
        ]

    async def tavily(self) -> list[Hit]:
        answer = await self._json(
            f"{self.settings.tavily_base_url}/search",
            "Check TAVILY_API_KEY.",
            {"Authorization": f"Bearer {self._key('tavily')}", "Content-Type": "application/json"},
            json.dumps(_given(query=self.query, max_results=self.count, time_range=self.period)),
        )
        return list(answer["results"])

    async def keyless(self) -> Any:
        """ddgs needs its own client, which poses as a browser, so a proxy applies our rules."""
        client = self.core.shared(WebClient)
        proxy = Proxy(client.guard)
        proxy.open_to(client.private_hosts(None))
        async with proxy.listening() as address:
            try:
                return await self.core.children.call(
                    "web.keyless:search",
                    query=self.query,
                    count=self.count,
                    period=self.period,
                    engines=self.settings.keyless_engines,
                    proxy=address,
                )
            except KeryxError as error:
                if proxy.refusals:
                    raise WebError(min(proxy.refusals)) from error
                raise

    def _key(self, provider: str) -> str:
        return str(getattr(self.settings, _NEEDS[provider]).get_secret_value())

    async def _json(
        self,
        url: str,
        if_refused: str,
        headers: dict[str, str] | None = None,
        body: str = "",
        if_limited: str = "Try later.",
    ) -> Any:
        response = await self.core.shared(WebClient).fetch(
            url,
            method="POST" if body else "GET",
            headers={"Accept": "application/json", **(headers or {})},
            body=body.encode() or None,
            leave_host=False,  # SearXNG answers "!!name words" with a redirect to that site.
            configured=True,
        )
        if response.status in (401, 403, 422):
            raise WebError(f"The search was refused (HTTP {response.status}).", fix=if_refused)
        if response.status in (402, 429, 432, 433):
            raise WebError("The search service's rate or quota is used up.", fix=if_limited)
        return json.loads(response.checked().body)


async def search(core: Core, query: str, count: int, period: str | None) -> str:
    settings = core.config.read(SearchSettings)
    ready = [name for name, key in _NEEDS.items() if getattr(settings, key)] + ["keyless"]
    if (provider := settings.search_provider or ready[0]) not in ready:
        raise SetupError(f"Search by {provider} needs {settings.variable(_NEEDS[provider])}.")
    try:
        hits = await getattr(_Search(core, settings, query, count, period), provider)()
        listed = [_listed(number, hit) for number, hit in enumerate(hits[:count], 1)]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise WebError(f"{provider} gave no search results.", fix="Check its address.") from error
    return "\n\n".join(listed) or "Nothing was found."


async def check(core: Core) -> str | None:
    settings = core.config.read(SearchSettings)
    if not any(getattr(settings, key) for key in _NEEDS.values()):
        return None
    await search(core, "weather", 1, None)
    return "Search answers."


def _given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


def _listed(number: int, hit: Hit) -> str:
    def plain(field: str) -> str:
        text = re.sub(r"</?(?:strong|b|em)>", "", str(hit.get(field) or "")[:2000])
        return " ".join(unescape(text).split())[:_SNIPPET_CHARACTERS]

    day = f" ({plain('publishedDate')[:10]})" if hit.get("publishedDate") else ""
    return f"{number}. {plain('title')}{day}\n{hit['url']}\n{plain('content')}".strip()
