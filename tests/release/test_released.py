"""Holds this code to every release: what was offered still is, and what was stored still opens."""

import contextlib
import json
import sqlite3
import tarfile
import time

import pytest

from config.clock import Clock
from config.codec import encode
from memory.db.schema import applied_migrations, known_migrations
from memory.journal.store import to_record
from tests.fakes.clock import MovableClock
from tests.fakes.server import until
from tests.operating.conftest import keryx  # noqa: F401
from tests.release.freeze import freeze
from tests.release.frozen import PASSPHRASE, RELEASES, SECRET, tables
from tests.release.surface import broken, surface
from tests.web import bearer, call, serving
from tests.world import GROUP

_PARKED = {"cron list --json", "people list --json", "sessions list --json"}
"""A restore changes these, as it parks what was under way."""


@pytest.fixture(params=["0.1.0", "0.2.0"])
def release(request):
    return RELEASES / request.param


@pytest.fixture
def thawed(idle_world, release, monkeypatch):
    """A world on the release's home, at the moment when that was frozen."""
    with tarfile.open(release / "home.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(idle_world.home.root)
    age = time.time() - json.loads((release / "listed.json").read_text())["at"]
    monkeypatch.setattr(Clock, "now", lambda _: time.time() - age)
    monkeypatch.setattr(MovableClock, "now", lambda clock: time.time() - age + clock.offset)
    idle_world.telegram.go_on_from(10_000)
    return idle_world


def stored(home):
    with contextlib.closing(sqlite3.connect(home.database)) as db:
        return tables(db)


def assert_up_to_date(home):
    with contextlib.closing(sqlite3.connect(home.database)) as db:
        assert applied_migrations(db) == set(known_migrations())
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []


def within(old, new):
    """Later releases may add fields."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(k in new and within(v, new[k]) for k, v in old.items())
    if isinstance(old, list):
        return isinstance(new, list) and len(old) == len(new) and all(map(within, old, new))
    return old == new


async def test_all_that_was_offered_still_is(release, tmp_path):
    released = set((release / "surface.txt").read_text().splitlines())
    assert broken(released, await surface(tmp_path)) == []


def test_a_removal_or_a_new_duty_is_a_break_and_an_addition_is_none():
    released = {"python f", "python f takes a", "python f needs a"}
    assert broken(released, {"python f", "python f takes a", "python g", "python g needs b"}) == []
    assert broken(released, {"python f", "python f needs b"}) == [
        "python f needs b",
        "python f takes a",
    ]


@pytest.mark.slow
async def test_every_record_is_kept_and_listed_as_it_was(thawed, release, keryx):  # noqa: F811
    before = stored(thawed.home)
    assert (await keryx("config", "check")).code == 0
    assert (await keryx("usage")).code == 0
    after = stored(thawed.home)
    assert_up_to_date(thawed.home)
    del before["migrations"], before["usage"], before["stale_conversations"]
    assert [name for name, rows in before.items() if not within(rows, after[name])] == []
    for row in after["entries"]:
        assert within(json.loads(row["body"]), json.loads(encode(to_record(row).entry)))

    for command, listed in json.loads((release / "listed.json").read_text())["listed"].items():
        now = json.loads((await keryx(*command.split())).out)
        assert listed
        assert within(listed, now), (command, listed, now)


@pytest.mark.slow
async def test_the_work_that_was_under_way_is_finished_and_life_goes_on(thawed, keryx):  # noqa: F811
    assert "Lisbon" in (await keryx("sessions", "search", "ferry")).out
    await keryx("knowledge", "sync")  # The home has moved.
    world = await serving(thawed)
    await world.settled()
    assert world.ben.heard[-1].startswith("You said: Is it raining?")
    assert ["Where do we meet?" in t or "cake?" in t for t in world.telegram.texts(GROUP)] == [1, 1]

    await world.owner.dm("/approve")
    assert (world.root / "approved").exists()
    await world.owner.dm("What do I keep, and which bed is chalky?")
    for known in ("two hives of bees", "The east bed", "Answer in one line", "prune-roses"):
        assert known in world.model.last_prompt
    assert "insulin" not in world.model.last_prompt
    await world.ada.dm("Which medicine do I take?")
    assert "insulin" in world.model.last_prompt

    for key, status in (("1", 409), ("2", 202)):
        headers = bearer(SECRET) | {"Idempotency-Key": key}
        answered = await call(world, "POST", "/webhooks/gate", json={}, headers=headers)
        assert answered.status == status
    world.clock.skip(86_400)
    await until(lambda: any("Check the frost" in str(r) for r in world.model.requests))


@pytest.mark.slow
@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
async def test_what_came_with_the_second_release_is_still_there(thawed):
    world = await serving(thawed)
    await world.settled()
    await world.owner.dm("/deny")
    for command, kept in {
        "/recipes": "/water-bed",
        "/list shopping": "milk",
        "/diff list": "beds.txt",
        "/budget": "A day: $100",
        "/checkin": "Is the greenhouse shut?",
        "/cron": "file:beds.txt",
    }.items():
        assert kept in await world.owner.dm(command)
    assert "22:00-07:00" in await world.ada.dm("/quiet")


@pytest.mark.slow
async def test_its_backup_restores(idle_world, release, keryx):  # noqa: F811
    idle_world.environ["KERYX_BACKUP_PASSPHRASE"] = PASSPHRASE
    assert (await keryx("restore", release / "backup", "--yes")).code == 0
    assert "two hives of bees" in (await keryx("memory", "list")).out
    assert_up_to_date(idle_world.home)
    listed = json.loads((release / "listed.json").read_text())["listed"]
    for command in listed.keys() - _PARKED:
        assert within(listed[command], json.loads((await keryx(*command.split())).out)), command
    assert (idle_world.home.workspace("person-2") / "list.txt").read_text() == "Seeds\n"


@pytest.mark.slow
async def test_a_lock_out_from_before_the_upgrade_outlasts_a_restore(thawed, release, keryx):  # noqa: F811
    with contextlib.closing(sqlite3.connect(thawed.home.database)) as db, db:
        db.execute("UPDATE accounts SET admitted_by = 'removed' WHERE person = 2")
    assert (await keryx("restore", release / "backup", "--yes")).code == 0
    people = json.loads((await keryx("people", "list", "--json")).out)
    assert {row["access"] for row in people if row["person"] == 2} == {False}


@pytest.mark.full
async def test_the_story_for_the_next_release_leaves_every_kind_of_record(tmp_path):
    (into := tmp_path / "frozen").mkdir()
    (root := tmp_path / "story").mkdir()
    await freeze(root, into)
    assert {p.name for p in into.iterdir()} == {p.name for p in (RELEASES / "0.1.0").iterdir()}
