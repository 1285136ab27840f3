import pytest

from tests.gateway.features.cron.jobs import Jobs


@pytest.fixture
def jobs(idle_world):
    return Jobs(idle_world)
