"""The proxy variables, read once for every client and child process."""

import base64
import re
from urllib.parse import unquote

from config.settings import Config

_NAMES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_LOGIN = re.compile(r"(?:\w+://)?([^:]*):(.*)@", re.DOTALL)


def proxy_variables(config: Config) -> dict[str, str]:
    """Each that is set, in both cases, since programs differ in which they read.

    The environment wins over `.env`, and lower case over upper, as with curl.
    """
    variables: dict[str, str] = {}
    for name in _NAMES:
        spellings = (name, name.upper())
        values = (source.get(s) for source in (config.environ, config.dotenv) for s in spellings)
        if value := next(filter(None, values), "").strip():
            variables |= dict.fromkeys(spellings, value)
            _hide_login(config, value)
    return variables


def _hide_login(config: Config, address: str) -> None:
    if login := _LOGIN.match(address):
        user, password = login.groups()
        plain = unquote(f"{user}:{password}")
        header = base64.b64encode(plain.encode()).decode()  # As `curl -v` shows it.
        # Beside its user, a password that is too short to be masked alone is masked too.
        for form in (password, unquote(password), f"{user}:{password}", plain, header):
            config.secrets.add(form)
