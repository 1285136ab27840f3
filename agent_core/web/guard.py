"""Keeps connections to addresses that a model or a page chose off the operator's own network."""

import asyncio
import contextlib
import ipaddress
import socket
from asyncio import StreamReader, StreamWriter
from collections.abc import Iterable

from aiohttp.abc import AbstractResolver, ResolveResult

from config.errors import KeryxError
from config.plugins import lazy
from config.proxies import Proxies

Streams = tuple[StreamReader, StreamWriter]
CONNECT_SECONDS = 10
_tunnel = lazy("agent_core.web.tunnel:tunnel")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_LOCAL_NAMES = (".localhost", ".localdomain", ".local", ".lan", ".internal", ".home.arpa")
_LEAVE_IT_TO_THE_PROXY = (
    "If the proxy itself keeps private addresses out, the owner can set web.trust_proxy."
)


class WebError(KeryxError):
    pass


class Hosts:
    """Private hosts that someone may reach, each as `host` or `host:port`."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self._entries = {entry.lower() for entry in entries}

    def has(self, host: str | None, port: int | None) -> bool:
        host = (host or "").lower()
        return not self._entries.isdisjoint({host, f"{host}:{port}", f"[{host}]:{port}"})


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):  # These forms carry an IPv4 address inside.
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or inner or ip
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


class Guard(AbstractResolver):
    """Resolves names for the connection itself, so a name cannot change between check and use."""

    def __init__(self, resolver: AbstractResolver, proxies: Proxies, trust_proxy: bool) -> None:
        self.resolver = resolver
        self.proxies = proxies
        self.trust_proxy = trust_proxy

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        results = await self.resolver.resolve(host, port, family)
        if not all(is_public(result["host"]) for result in results):
            raise _private(host)
        return results

    def check_spelling(self, host: str) -> None:
        """What needs no DNS: aiohttp resolves no literal address, and a proxy may resolve all."""
        name = host.lower().rstrip(".")
        with contextlib.suppress(OSError):
            name = socket.inet_ntoa(socket.inet_aton(name))  # 127.1 and 0x7f000001 are addresses.
        try:
            public = is_public(name)
        except ValueError:
            public = "." in name and not name.endswith(_LOCAL_NAMES)
        if not public:
            raise _private(host)

    async def connect(self, host: str, port: int, *, allowed: bool = False) -> Streams:
        """A proxy is given the address that was checked, since it might find another."""
        if allowed:
            proxy = self.proxies.for_request("http" if port == 80 else "https", host, port)
        else:
            self.check_spelling(host)
            proxy = self.proxies.for_any_scheme(host, port)
        if proxy is None:
            found = await (self.resolver if allowed else self).resolve(host, port, socket.AF_UNSPEC)
            for result in found:
                with contextlib.suppress(OSError):
                    async with asyncio.timeout(CONNECT_SECONDS):
                        return await asyncio.open_connection(result["host"], port)
            raise ConnectionRefusedError(host)
        by_name = allowed or self.trust_proxy
        for address in [host] if by_name else await self._checked_for(proxy, host, port):
            try:
                streams: Streams = await _tunnel(proxy, address, port, CONNECT_SECONDS)
                return streams
            except OSError as error:
                reason = error.strerror or error
        raise WebError(
            f"The proxy did not connect me to {host} ({reason}).",
            fix="" if by_name else f"It may take only names. {_LEAVE_IT_TO_THE_PROXY}",
        )

    async def close(self) -> None:
        await self.resolver.close()

    async def _checked_for(self, proxy: str, host: str, port: int) -> list[str]:
        why = "a socks5h proxy asks that no name is looked up here"
        if not proxy.startswith("socks5h:"):
            try:
                found = await self.resolve(host, port)
            except OSError:
                why = "this machine finds no such name"
            else:
                return sorted((result["host"] for result in found), key=lambda ip: ":" in ip)
        raise WebError(f"I cannot check that {host} is public: {why}.", fix=_LEAVE_IT_TO_THE_PROXY)


class Unchecked(AbstractResolver):
    """The guard's resolver without its check, for hosts that may be private."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        return await self._guard.resolver.resolve(host, port, family)

    async def close(self) -> None:
        await self._guard.close()


def _private(host: str) -> WebError:
    return WebError(
        f"{host} is a private address, so I did not contact it.",
        fix="The owner can add it to web.allow_hosts for their own chats, or to web.shared_hosts "
        "for everyone's. No page from elsewhere may lead there.",
    )
