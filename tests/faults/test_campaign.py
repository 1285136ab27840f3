import pytest

from tests.faults.campaign import campaign
from tests.needs import need_program

pytestmark = pytest.mark.slow


@pytest.mark.timeout(400)
@pytest.mark.parametrize("kills", [3, pytest.param(25, marks=pytest.mark.full)])
async def test_random_kills_and_faults_break_no_promise(tmp_path, kills):
    need_program("bwrap", "bubblewrap")
    assert await campaign(tmp_path, kills, seed=kills) == []


@pytest.mark.full
@pytest.mark.timeout(400)
async def test_the_campaign_notices_an_acknowledgement_before_the_commit(tmp_path):
    broken = await campaign(tmp_path, 12, seed=1, acknowledge_early=True, patience=15)
    assert any("was lost" in promise for promise in broken)
