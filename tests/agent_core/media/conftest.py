import pytest

from tests.fakes.media import FakeMedia


@pytest.fixture
async def media():
    async with FakeMedia() as fake:
        yield fake


@pytest.fixture
def begin(idle_world):
    async def start(*environs, **more):
        for environ in (*environs, more):
            idle_world.environ |= environ
        return await idle_world.start()

    return start
