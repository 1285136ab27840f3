"""The HTTP client that every web tool shares. It checks each address and each redirect."""

import asyncio
import ipaddress
import socket
from collections.abc import Mapping
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from agent_core.core import Core
from agent_core.web.settings import WebSettings
from config.errors import KeryxError
from config.files import decode_text
from config.version import VERSION

BODY_BYTES = 20 * 1024 * 1024
_REDIRECTS = 8
_SECONDS = 30
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class WebError(KeryxError):
    pass


@dataclass(frozen=True)
class Response:
    url: str
    status: int
    headers: Mapping[str, str]
    media_type: str
    charset: str | None
    body: bytes

    @property
    def text(self) -> str:
        try:
            return (
                self.body.decode(self.charset, "replace")
                if self.charset
                else decode_text(self.body)
            )
        except (LookupError, ValueError):  # The charset is unknown, or no charset.
            return decode_text(self.body)

    def checked(self) -> "Response":
        if not 200 <= self.status < 300:
            raise WebError(f"{URL(self.url).host} answered HTTP {self.status}.")
        return self


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):  # These forms carry an IPv4 address inside.
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or inner or ip
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


class Guard(AbstractResolver):
    """Resolves names for the connection itself, so a name cannot change between check and use."""

    def __init__(self, allowed: tuple[str, ...], resolver: AbstractResolver) -> None:
        self._allowed = {host.lower() for host in allowed}
        self.resolver = resolver

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        results = await self.resolver.resolve(host, port, family)
        for result in results:
            self.check(host, port, result["host"])
        return results

    def check(self, host: str, port: int, address: str) -> None:
        if not is_public(address) and not {host.lower(), f"{host.lower()}:{port}"} & self._allowed:
            raise WebError(
                f"{host} is a private address, so I did not contact it.",
                fix="The owner can add it to the setting web.allow_hosts.",
            )

    async def close(self) -> None:
        await self.resolver.close()


class WebClient:
    """Get it with `core.shared(WebClient)`."""

    def __init__(self, core: Core) -> None:
        self.guard = Guard(core.config.read(WebSettings).allow_hosts, aiohttp.ThreadedResolver())
        self._guarded = _session(aiohttp.TCPConnector(resolver=self.guard))
        self._configured = _session(aiohttp.TCPConnector())

    async def fetch(
        self,
        url: str,
        *,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        limit: int = BODY_BYTES,
        seconds: float = _SECONDS,
        leave_host: bool = True,
        configured: bool = False,
        asked: set[str] | None = None,
    ) -> Response:
        """Any status is a response. Unless `leave_host`, so is a redirect to another host.

        `configured` says that the operator's settings name this host, so it may be private.
        `asked` gathers the hosts on the way, whether or not the fetch ends well.
        """
        target = first = parse_url(url)
        try:
            async with asyncio.timeout(seconds):
                for _ in range(_REDIRECTS + 1):
                    home = _same_site(first, target)
                    if asked is not None:
                        asked.add(target.host or "")
                    response = await self._once(
                        method, target, headers if home else None, body, limit, configured and home
                    )
                    location = response.headers.get("Location")
                    if response.status not in (301, 302, 303, 307, 308) or not location:
                        return response
                    target = parse_url(location, target)
                    if response.status == 303 or (response.status < 307 and method == "POST"):
                        method, body = "HEAD" if method == "HEAD" else "GET", None
                    if not _same_site(first, target) and (body or not leave_host):
                        return response
        except TimeoutError:
            raise WebError(f"{target.host} did not answer within {seconds:g} s.") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise WebError(f"The request to {target.host} failed: {error}") from error
        raise WebError(f"{first.host} redirects more than {_REDIRECTS} times.")

    async def aclose(self) -> None:
        await self._guarded.close()
        await self._configured.close()

    async def _once(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str] | None,
        body: bytes | None,
        limit: int,
        configured: bool,
    ) -> Response:
        host = url.raw_host or ""
        if not configured and (":" in host or host.replace(".", "").isdigit()):
            self.guard.check(host, url.port or 0, host)  # aiohttp resolves no literal address.
        session = self._configured if configured else self._guarded
        async with session.request(
            method, url, headers=headers, data=body, allow_redirects=False
        ) as answer:
            data = bytearray()
            async for chunk in answer.content.iter_chunked(2**16):
                data += chunk
                if len(data) > limit:
                    raise WebError(f"The answer from {url.host} is larger than {limit:,} bytes.")
            return Response(
                str(url),
                answer.status,
                answer.headers,
                answer.content_type,
                answer.charset,
                bytes(data),
            )


def parse_url(url: str, base: URL | None = None) -> URL:
    try:
        parsed = base.join(URL(url.strip())) if base else URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host and parsed.port:
            return parsed
    except ValueError:
        pass
    raise WebError(
        f"{url[:200]!r} is not a web address.", fix="It must start with https:// or http://."
    )


def _same_site(first: URL, then: URL) -> bool:
    upgraded = (first.scheme, then.scheme, then.port) == ("http", "https", 443)
    return first.host == then.host and (first.origin() == then.origin() or upgraded)


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    # No cookies, since people share the client; no proxy, which would resolve names unchecked.
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        headers={"User-Agent": f"Mozilla/5.0 (compatible; Keryx/{VERSION})"},
    )


def shared_client(core: Core) -> WebClient:
    return core.shared(WebClient)
