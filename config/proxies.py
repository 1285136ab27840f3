"""The proxy variables, read once for every client and child process."""

import base64
import ipaddress
import os
import re
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from config.errors import SetupError
from config.settings import Config

_NAMES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_LOGIN = re.compile(r"(?:\w+://)?([^:]*):(.*)@", re.DOTALL)
_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_replaced: dict[str, str | None] = {}


def proxy_variables(config: Config) -> dict[str, str]:
    """Each that is set, in both cases, since programs differ in which they read.

    The environment wins over `.env`, and lower case over upper, as with curl.
    """
    found = _first_set(config.environ, config.dotenv)
    for value in found.values():
        _hide_login(config, value)
    return _in_both_cases(found)


class Proxies:
    """Which proxy a request takes. This machine's own addresses take none."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        found = _first_set(variables)
        listed = re.findall(r"[^,\s]+", found.pop("no_proxy", "").lower())
        self._direct = tuple(dict.fromkeys([*listed, *_THIS_MACHINE]))
        self._by_scheme = {
            scheme: _as_url(name, found[name])
            for scheme in ("http", "https")
            for name in ("all_proxy", f"{scheme}_proxy")
            if name in found
        }

    @classmethod
    def of(cls, config: Config) -> "Proxies":
        return cls(proxy_variables(config))

    @property
    def variables(self) -> dict[str, str]:
        """Spelled out, since some libraries know no `ALL_PROXY`, or would proxy loopback."""
        if not self._by_scheme:
            return {}
        found = {f"{scheme}_proxy": url for scheme, url in self._by_scheme.items()}
        if len(found) == 2:  # A library may choke on one that is never used.
            found["all_proxy"] = found["https_proxy"]
        found["no_proxy"] = "*" if "*" in self._direct else ",".join(self._direct)
        return _in_both_cases(found)

    def for_request(self, scheme: str, host: str, port: int) -> str | None:
        if any(_covers(entry, host.lower().rstrip("."), port) for entry in self._direct):
            return None
        return self._by_scheme.get(scheme)

    def for_any_scheme(self, host: str, port: int) -> str | None:
        """Where a page chooses the address, the other scheme must not lead around the proxy."""
        first, then = ("http", "https") if port == _PORTS["http"] else ("https", "http")
        return self.for_request(first, host, port) or self.for_request(then, host, port)


def export_proxies(config: Config) -> None:
    """Put them in the process's environment, the one place where every SDK looks."""
    variables = Proxies.of(config).variables
    for name in _replaced.keys() - variables.keys():
        if (before := _replaced.pop(name)) is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before
    for name, value in variables.items():
        _replaced.setdefault(name, os.environ.get(name))
        os.environ[name] = value


def given_environ() -> dict[str, str]:
    """The environment without that export, which would outrank a later change to `.env`."""
    return {name: value for name, value in {**os.environ, **_replaced}.items() if value is not None}


def _first_set(*sources: Mapping[str, str]) -> dict[str, str]:
    found = {}
    for name in _NAMES:
        values = (source.get(spelling) for source in sources for spelling in (name, name.upper()))
        if value := next(filter(None, values), "").strip():
            found[name] = value
    return found


def _in_both_cases(found: Mapping[str, str]) -> dict[str, str]:
    return {spelling: value for name, value in found.items() for spelling in (name, name.upper())}


def _as_url(name: str, value: str) -> str:
    try:
        parts = urlsplit(value if "://" in value else f"http://{value}")
        scheme = "socks5" if parts.scheme == "socks" else parts.scheme  # As GNOME spells it.
        if scheme in _PORTS and parts.hostname and not parts.path.strip("/"):
            place = parts.netloc if parts.port else f"{parts.netloc.rstrip(':')}:{_PORTS[scheme]}"
            return f"{scheme}://{place}"
    except ValueError:
        pass
    raise SetupError(
        f"{name.upper()} is not the address of an HTTP or SOCKS5 proxy.",
        fix="Write it as http://host:3128 or socks5://host:1080, with any password URL-encoded.",
    )


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry of `NO_PROXY` is `*`, a network, or a name with its subdomains, and maybe a port."""
    entry = entry.removesuffix(f":{port}") if entry.count(":") == 1 or "]" in entry else entry
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*.').rstrip('.')}")


def _hide_login(config: Config, address: str) -> None:
    if login := _LOGIN.match(address):
        user, password = login.groups()
        plain = unquote(f"{user}:{password}")
        header = base64.b64encode(plain.encode()).decode()  # As `curl -v` shows it.
        # Beside its user, a password that is too short to be masked alone is masked too.
        for form in (password, unquote(password), f"{user}:{password}", plain, header):
            config.secrets.add(form)
