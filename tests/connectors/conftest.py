import pytest

from tests.connectors.harness import Chat


@pytest.fixture
async def idle_chat(idle_world, harness):
    """A world with only the platform of this module's `harness`, not yet started."""
    idle_world.clock.hurry = True
    yield Chat(idle_world, harness)
    await idle_world.stop()


@pytest.fixture
async def chat(idle_chat):
    return await idle_chat.start()
