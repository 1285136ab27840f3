import os

import pytest

from config.proxies import export_proxies
from config.settings import Config
from tests.fakes.socks import FakeSocks
from tests.needs import need_program
from tests.servers.processes import free_port, listening

PASSWORD = "otter-Wren-52"


@pytest.fixture
async def socks():
    async with FakeSocks() as server:
        yield server


@pytest.fixture(params=["http", "socks"])
def proxy(request, socks, tmp_path):
    """Its address. Tinyproxy wants a login, and reaches the network through `socks`."""
    if request.param == "socks":
        yield socks.url
        return
    port, settings = free_port(), tmp_path / "tinyproxy.conf"
    settings.write_text(
        f"Port {port}\nListen 127.0.0.1\nBasicAuth olga {PASSWORD}\nUpstream socks5 {socks.place}\n"
    )
    with listening([need_program("tinyproxy", "tinyproxy-bin"), "-d", "-c", settings], port):
        yield f"http://olga:{PASSWORD}@127.0.0.1:{port}"


@pytest.fixture
def exporting(idle_world, monkeypatch):
    """Does for a world what the `keryx` command does as it starts."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield lambda: export_proxies(Config(idle_world.home, idle_world.environ))
    idle_world.home.secrets_file.unlink(missing_ok=True)
    export_proxies(Config(idle_world.home, {}))
