import pytest

from tests.agent_core.tools.working import use
from tests.fakes.model import calls, says
from tests.fakes.pages import Pages
from tests.servers.dav import radicale  # noqa: F401
from tests.servers.mail import dovecot, mail  # noqa: F401


@pytest.fixture
async def pages():
    async with Pages() as site:
        yield site


@pytest.fixture
def call(idle_world, quick_children):
    """The result of one call of the owner's that needs no approval."""
    return lambda tool, /, **arguments: use(idle_world, idle_world.owner, tool, **arguments)


@pytest.fixture
def approved(idle_world, quick_children):
    """The result of one call of the owner's, who approves if asked."""

    async def run(tool, /, **arguments):
        idle_world.model.script(calls(tool, **arguments), says("Done."))
        if "May I" in await idle_world.owner.dm("Please do it"):
            await idle_world.owner.dm("/approve")
        return idle_world.model.results[-1]

    return run
