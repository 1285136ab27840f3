import socket
import ssl

import pytest
import trustme
from aiohttp import connector, web

from agent_core.web import guard
from agent_core.web.client import WebClient
from agent_core.web.guard import WebError
from tests.agent_core.tools.working import use
from tests.agent_core.web.test_client import Names
from tests.fakes.pages import Pages
from tests.servers.processes import free_port

PASSWORD = "otter-Wren-52"
PUBLIC, PRIVATE = "127.0.0.2", "127.0.0.3"


class Dns(Names):
    async def resolve(self, host, port=0, family=socket.AF_INET):
        if address := {"public.test": PUBLIC, "other.test": PUBLIC, "inside.test": PRIVATE}.get(
            host
        ):
            return [found | {"host": address} for found in await super().resolve(host, port)]
        raise socket.gaierror(host)


@pytest.fixture
async def site():
    """Not at `PUBLIC`: only the proxy's network leads from there to it."""
    async with Pages() as pages:
        pages.serve("/", "Hello", "text/plain")
        pages.at = lambda host: pages.url.replace("127.0.0.1", host)
        yield pages


@pytest.fixture
def begin(idle_world, monkeypatch):
    monkeypatch.setattr(guard, "is_public", lambda a: str(guard.ipaddress.ip_address(a)) == PUBLIC)

    async def start(**environ):
        idle_world.environ |= environ
        client = (await idle_world.start()).gateway.core.shared(WebClient)
        client.guard.resolver = Dns()
        return client

    return start


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "http_proxy", "ALL_PROXY"])
async def test_a_page_comes_through_the_proxy_from_the_address_that_was_checked(
    idle_world, begin, site, proxy, socks, variable
):
    await begin(**{variable: proxy})
    url = site.at("public.test")

    assert "Hello" in await use(idle_world, idle_world.owner, "web_extract", urls=[url])
    assert socks.hosts == [PUBLIC]
    assert site.requests[0].host.startswith("public.test:")
    assert "Proxy-Authorization" not in site.requests[0].headers


@pytest.mark.parametrize("trust", ["true", "false"])
async def test_tls_is_checked_against_the_name(begin, site, proxy, monkeypatch, trust):
    authority, serving = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("public.test").configure_cert(serving)
    authority.configure_trust(trusting := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    monkeypatch.setattr(connector, "_SSL_CONTEXT_VERIFIED", trusting)
    await web.TCPSite(site._runner, "127.0.0.1", port := free_port(), ssl_context=serving).start()
    client = await begin(HTTPS_PROXY=proxy, KERYX_WEB_TRUST_PROXY=trust)

    assert (await client.fetch(f"https://public.test:{port}/")).text == "Hello"
    with pytest.raises(WebError, match="certificate"):
        await client.fetch(f"https://other.test:{port}/")


async def test_private_and_unknown_addresses_never_reach_the_proxy(begin, site, proxy, socks):
    client = await begin(ALL_PROXY=proxy)
    for host in ("inside.test", PRIVATE, "127.0.0.1", "0x7f000003", "localhost"):
        with pytest.raises(WebError, match="private address"):
            await client.fetch(site.at(host))
    site.serve("/away", status=302, Location=site.at("inside.test"))
    with pytest.raises(WebError, match="private address"):
        await client.fetch(f"{site.at('public.test')}/away")
    with pytest.raises(WebError, match=r"cannot check.*web\.trust_proxy"):
        await client.fetch(site.at("unknown.test"))

    assert socks.hosts == [PUBLIC]


async def test_a_trusted_proxy_gets_names_but_none_that_is_plainly_private(
    begin, site, proxy, socks
):
    client = await begin(ALL_PROXY=proxy, KERYX_WEB_TRUST_PROXY="true")
    assert (await client.fetch(site.at("unknown.test"))).text == "Hello"
    for host in (PRIVATE, "0x7f000003", "router", "nas.local."):
        with pytest.raises(WebError, match="private address"):
            await client.fetch(site.at(host))

    assert socks.hosts == ["unknown.test"]


async def test_socks5h_looks_up_no_name_here(begin, site, socks):
    client = await begin(ALL_PROXY=f"socks5h://{socks.place}")
    client.guard.resolver.resolve = None
    with pytest.raises(WebError, match="no name is looked up here"):
        await client.fetch(site.at("public.test"))


async def test_configured_hosts_use_the_proxy_unless_exempt(begin, site, proxy, socks):
    client = await begin(ALL_PROXY=proxy, NO_PROXY="example.org, .lan.test")
    client.guard.resolver = Names()
    for host in ("far.test", "nas.lan.test", "127.0.0.1"):
        assert (await client.fetch(site.at(host), configured=True)).text == "Hello"

    assert socks.hosts == ["far.test"]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("configured", [True, False])
async def test_a_proxy_that_is_down_is_not_gone_around(begin, site, scheme, configured):
    client = await begin(ALL_PROXY=f"{scheme}://olga:{PASSWORD}@127.0.0.1:{free_port()}")
    with pytest.raises(WebError, match="proxy") as caught:
        await client.fetch(site.at("public.test"), configured=configured)

    assert PASSWORD not in str(caught.value)
    assert site.requests == []
