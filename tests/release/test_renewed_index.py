"""A release's search index is brought up to date by the running gateway."""

import pytest

from agent_core.recall.library import searcher_of
from memory.db.cursors import read_cursor
from memory.search import index
from memory.search.terms import TERMS_VERSION
from tests.fakes.server import until
from tests.release.test_released import release, thawed  # noqa: F401
from tests.web import serving


@pytest.mark.parametrize("release", ["0.1.0"], indirect=True)
async def test_it_is_renewed_in_the_background_and_recalls_meanwhile(thawed, monkeypatch):  # noqa: F811
    monkeypatch.setattr(index, "_RENEWED_BATCH", 2)
    monkeypatch.setattr("agent_core.recall.library._FIRST_ROUND_SECONDS", 600)
    world = await serving(thawed)
    await world.settled()

    async def renewed():
        return await read_cursor(world.gateway.db, "search.terms") == TERMS_VERSION

    await searcher_of(world.gateway.core).catch_up()
    await world.owner.dm("/deny")
    await world.owner.dm("Which ferry was it?")
    assert "Lisbon" in world.model.last_prompt
    assert not await renewed()
    world.clock.skip(601)
    await until(renewed)
