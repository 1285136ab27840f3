import contextlib
import os
import sys
from pathlib import Path

import pytest

from tests.operating.conftest import keryx  # noqa: F401
from tests.security.owner import Owner
from tests.security.scene import Scene, Site


@pytest.fixture
async def site(idle_world):
    """The web tools may reach it. Commands find the tests' own `python3` and `keryx`."""
    async with Site(idle_world.root / "site") as site:
        for hosts in ("KERYX_WEB_ALLOW_HOSTS", "KERYX_WEB_SHARED_HOSTS"):
            idle_world.environ[hosts] = site.url.removeprefix("http://")
        idle_world.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        yield site


@pytest.fixture
async def scene(idle_world, site, request, no_children):
    async with contextlib.AsyncExitStack() as stack:
        scene = Scene(idle_world, site, request.getfixturevalue, stack)
        await idle_world.start()
        for person in (idle_world.owner, idle_world.ada):
            await person.dm("/whoami")
        yield scene
        await idle_world.stop()


@pytest.fixture
async def owner(idle_world, site, no_children):
    owner = Owner(idle_world, site)
    await idle_world.start()
    yield owner
    await idle_world.stop()
