import asyncio
import contextlib
import functools
import gc
import json
import pkgutil
import ssl
import time

import pytest
from hypothesis import HealthCheck, settings

from agent_core.children.pool import Children
from config import plugins
from tests import limits
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.world import World

# Here, since tests of other folders import it too.
pytest.register_assert_rewrite("tests.connectors.contract")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow tests, as CI does")
    parser.addoption("--full", action="store_true", help="also use the heavy servers and models")
    parser.addoption("--vps", action="store_true", help="also boot servers: see .ci/check-vps")
    parser.addoption("--same-disk", action="store_true", help="boot those as they were left")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if (item.path, item.originalname) in limits.TESTS:
            seconds = limits.FULL_SECONDS if item.get_closest_marker("full") else limits.SECONDS
            item.add_marker(pytest.mark.timeout(seconds), append=False)
    if not config.getoption("--vps"):
        deselect("vps", config, items)
    if config.getoption("--full"):
        return
    deselect("full", config, items)
    if not (config.getoption("--slow") or config.args_source is config.ArgsSource.ARGS):
        deselect("slow", config, items)


def pytest_collection_finish():
    """Or the collector would search all that the tests import, again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def deselect(marker, config, items):
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(marker)])
    items[:] = [item for item in items if not item.get_closest_marker(marker)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    holds_a_limit = (item.path, item.originalname) in limits.TESTS
    with limits.memory_cap() if holds_a_limit else contextlib.nullcontext():
        return (yield)


_entry_points = functools.cache(plugins.entry_points)
_tls_context = functools.cache(ssl.create_default_context)


@pytest.fixture
def cheap_starts(monkeypatch):
    """Most of a gateway's start is reading what no test changes."""
    monkeypatch.setattr(plugins, "entry_points", _entry_points)
    monkeypatch.setattr(ssl, "create_default_context", _tls_context)


@pytest.fixture
def no_children(monkeypatch):
    """Parsers run in a thread, which spares each call the start of a process."""

    async def call(self, target, data=None, /, *, extra="", seconds=0, **arguments):
        function, given = pkgutil.resolve_name(f"agent_core.{target}"), json.dumps(arguments)
        leading = [] if data is None else [data]
        result = await asyncio.to_thread(function, *leading, **json.loads(given))
        return json.loads(json.dumps(result, default=vars))

    monkeypatch.setattr(Children, "call", call)


@pytest.fixture
def quick_children(request):
    """Real children with --full, and none without."""
    if not request.config.getoption("--full"):
        request.getfixturevalue("no_children")


@pytest.fixture
def hasten(monkeypatch):
    """`hasten(600)` makes each timer that is set for just so many seconds run out soon.

    A timer of another length runs as it is, so a limit is held to its real figure.
    """
    lengths, hastened, call_at = {}, [], asyncio.BaseEventLoop.call_at

    def call_sooner(loop, when, *arguments, **options):
        for seconds, instead in lengths.items():
            if 0 <= seconds - (when - loop.time()) < min(seconds / 10, 0.5):
                hastened.append(seconds)
                return call_at(loop, loop.time() + instead, *arguments, **options)
        return call_at(loop, when, *arguments, **options)

    def hasten(seconds, to=0.05):
        lengths[seconds] = to
        return hastened

    monkeypatch.setattr(asyncio.BaseEventLoop, "call_at", call_sooner)
    yield hasten
    assert set(hastened) == set(lengths), "No timer had that length"


@pytest.fixture
async def model():
    async with FakeModel() as fake:
        yield fake


@pytest.fixture
async def telegram():
    async with FakeTelegram() as fake:
        yield fake


@pytest.fixture
def just_after_the_nightly_backup(monkeypatch):
    """Or at some hours it would fall due in the middle of a test, or of the time that one skips."""
    then = time.localtime(time.time() - 300)
    daily = f"{then.tm_min} {then.tm_hour} * * *"
    monkeypatch.setattr("gateway.features.backups.schedule._DAILY", daily)


@pytest.fixture
async def idle_world(tmp_path, telegram, model, cheap_starts, just_after_the_nightly_backup):
    """A world whose gateway has not been started."""
    world = World(tmp_path, telegram, model)
    yield world
    await world.close()


@pytest.fixture
async def world(idle_world):
    return await idle_world.start()
