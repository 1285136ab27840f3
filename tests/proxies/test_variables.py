import os

import pytest

from config.errors import SetupError
from config.proxies import Proxies, given_environ
from gateway.console.settings import only_in_the_environment


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("proxy:3128", "http://proxy:3128"),
        ("HTTP://proxy/", "http://proxy:80"),
        ("socks://127.0.0.1:7890/", "socks5://127.0.0.1:7890"),
        ("socks5h://me:p%40ss@[::1]", "socks5h://me:p%40ss@[::1]:1080"),
    ],
)
def test_a_proxy_is_read_as_people_write_it(typed, meant):
    assert Proxies({"ALL_PROXY": typed}).for_request("https", "example.org", 443) == meant


@pytest.mark.parametrize("typed", ["socks4://proxy", "http://", "proxy:port", "http://a/proxy.pac"])
def test_one_that_cannot_be_used_is_refused(typed):
    with pytest.raises(SetupError, match="HTTPS_PROXY is not the address"):
        Proxies({"HTTPS_PROXY": typed})


@pytest.mark.parametrize(
    ("entry", "direct", "proxied"),
    [
        ("example.org", "www.Example.org.", "notexample.org"),
        ("a.test *.example.org", "www.example.org", "example.org.test"),
        ("example.org:443,example.com:80", "example.org", "example.com"),
        ("10.0.0.0/8", "10.1.2.3", "11.1.2.3"),
        ("[fd00::1]:443", "fd00::1", "fd00::2"),
        ("", "localhost", "localhost.test"),
    ],
)
def test_no_proxy(entry, direct, proxied):
    proxies = Proxies({"https_proxy": "proxy:1", "NO_PROXY": entry})
    assert proxies.for_request("https", direct, 443) is None
    assert proxies.for_request("https", proxied, 443) == "http://proxy:1"


def test_an_export_does_not_outlast_a_change_to_the_file(idle_world, exporting):
    idle_world.home.secrets_file.write_text("HTTPS_PROXY=proxy:1")
    exporting()
    assert os.environ["https_proxy"] == "http://proxy:1"
    assert "https_proxy" not in given_environ()


def test_a_service_is_given_the_shells_proxy(idle_world):
    idle_world.environ["https_proxy"] = "proxy:1"
    assert only_in_the_environment(idle_world.config)["HTTPS_PROXY"] == "proxy:1"
