"""What the web client may reach and with which credentials, and who answers searches."""

from typing import Literal

from pydantic import AliasChoices, Field, SecretStr
from pydantic_settings import SettingsConfigDict

from config.settings import Names, Section, Url


class WebSettings(Section):
    table = "web"
    model_config = SettingsConfigDict(env_prefix="KERYX_WEB_")

    allow_hosts: Names = Field(
        (), description="Private hosts that the owner's chats may reach, as `host` or `host:port`."
    )
    shared_hosts: Names = Field((), description="Those that members and rooms may reach too.")
    trust_proxy: bool = Field(
        False, description="The proxy resolves names, and keeps private addresses out by itself."
    )
    credentials: dict[str, str] = Field(
        {}, description="For a host, the variable whose value is the owner's bearer token there."
    )


class SearchSettings(Section):
    table = "search"
    model_config = SettingsConfigDict(env_prefix="")

    search_provider: Literal["searxng", "brave", "tavily", "keyless"] | None = Field(
        None, description="searxng, brave, tavily or keyless. Unset, the first that is set up."
    )
    searxng_url: Url | None = Field(
        None,
        validation_alias=AliasChoices("searxng_url", "searxng_base_url"),
        description="A SearXNG that allows the JSON format. Also `SEARXNG_BASE_URL`.",
    )
    brave_api_key: SecretStr | None = Field(
        None,
        validation_alias=AliasChoices("brave_api_key", "brave_search_api_key"),
        description="For the Brave Search API. Also `BRAVE_SEARCH_API_KEY`.",
    )
    brave_base_url: Url = Field("https://api.search.brave.com", description="Its address.")
    tavily_api_key: SecretStr | None = Field(None, description="For Tavily.")
    tavily_base_url: Url = Field("https://api.tavily.com", description="Its address.")
    keyless_engines: Names = Field(
        ("duckduckgo", "brave", "mojeek", "startpage", "yahoo"),
        description="The engines that keyless search may ask, as the ddgs library names them.",
    )
