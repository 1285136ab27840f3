"""Deletions that take several commits, cut off after each of them in turn."""

import asyncio
import contextlib
import itertools
import os
import shutil
import sqlite3
import tarfile

import pytest

from agent_core.loop.opening import open_core
from gateway.features.backups.forget_again import finish_deletions
from gateway.features.backups.kept import DAMAGED, kept_backups
from gateway.features.backups.packing import write_backup
from gateway.features.backups.schedule import scrub_backups
from gateway.features.backups.scrubbing import scrub
from gateway.features.backups.unpacking import Backup
from gateway.features.doctor.repair import repair
from gateway.forgetting.erasing import erase_person
from gateway.forgetting.retention import expire
from gateway.forgetting.service import forget, plan
from gateway.forgetting.wipe import SCRUB_OWED, finish_wipe, unfinished_deletions
from memory.db.cursors import read_cursor
from memory.db.slices import ROWS
from memory.forget.tombstones import Tombstones
from memory.journal.entries import Answer, Message, Origin
from memory.search.index import catch_up
from memory.transcripts.importing import Line, Transcript, import_transcript
from tests.fakes.server import until
from tests.gateway.forgetting.test_forgetting import SECRET, holding
from tests.memory.slices import Crash, crash_after
from tests.operating.test_damage import overwrite, root_of

pytestmark = pytest.mark.slow
ADAS, LINES = "person-2", 2 * ROWS + 20
_HOLDING = f"SELECT count(*) FROM entries WHERE instr(body, '{SECRET}')"


@pytest.fixture
async def world(world):
    """Stopped. Each line of a long talk of Ada's holds the secret."""
    await world.ada.dm("Hello")
    await world.ben.dm("My cat is Tom")
    text = f"It is {SECRET}. Fine."
    entries = [Message(text, Origin(2)), Answer(text)] * (LINES // 2)
    lines = [Line(entry, 1e9 + n, str(n)) for n, entry in enumerate(entries)]
    await import_transcript(world.gateway.core.db, ADAS, Transcript("k", "n", lines))
    await catch_up(world.gateway.core.db)
    await world.stop()
    return world


async def forgetting(core):
    await forget(core, await plan(core, ADAS, SECRET, shared=False))


async def erasing(core):
    await erase_person(core, 2)


async def expiring(core):
    await expire(core, 1.1e9)


@pytest.mark.full
@pytest.mark.parametrize("delete", [forgetting, erasing, expiring])
async def test_a_deletion_that_is_cut_off_anywhere_is_finished(world, delete):
    before = world.home.database.read_bytes()
    for commits in itertools.count(1):
        world.home.database.write_bytes(before)
        for name in (".keryx.db.lock", "forgotten.jsonl"):
            (world.home.root / name).unlink(missing_ok=True)
        async with open_core(world.config) as core:
            with crash_after(commits), contextlib.suppress(Crash):
                await delete(core)
                break
            kinds = await core.db.all("SELECT kind FROM entries WHERE at < 1.1e9 ORDER BY id")
            assert [k for (k,) in kinds] == ["message", "answer", "turn_ended"] * (len(kinds) // 3)
        async with open_core(world.config) as core:
            if delete is expiring:  # It is still due.
                await expiring(core)
            elif not await unfinished_deletions(core.db) and not Tombstones(world.home).all():
                assert await core.db.value(_HOLDING) == LINES
                continue
            await finish_deletions(core)
            await finish_wipe(core)
            assert (holding(world), await unfinished_deletions(core.db)) == ([], [])
            assert len(Tombstones(world.home).all()) == (delete is not expiring)
    assert commits > 5
    assert holding(world) == []
    assert holding(world, "My cat is Tom")


async def test_the_next_start_takes_it_up(world):
    async with open_core(world.config) as core:
        planned = await plan(core, ADAS, SECRET, shared=False)
        with crash_after(2), pytest.raises(Crash):
            await forget(core, planned)
        assert 0 < await core.db.value(_HOLDING) < LINES
    await world.start()
    await until(lambda: not holding(world))
    kept = "SELECT count(*) FROM entries WHERE body ->> 'text' = '[forgotten] Fine.'"
    assert await world.gateway.core.db.value(kept) == LINES


async def test_an_older_plan_does_not_undo_a_later_forget(world):
    async with open_core(world.config) as core:
        older = await plan(core, ADAS, "Fine", shared=False)
        await forgetting(core)
        await forget(core, older)
    assert holding(world) == []


async def test_with_nothing_to_forget_the_index_is_not_rewritten(world):
    def index():
        with contextlib.closing(sqlite3.connect(world.home.database)) as db:
            return db.execute("SELECT * FROM passage_index_data").fetchall()

    async with open_core(world.config) as core:
        before = index()
        await forget(core, await plan(core, "person-3", "nothing-like-this", shared=False))
    assert index() == before


async def test_a_damaged_file_that_was_kept_in_the_middle_of_a_forget_goes_after_it(world):
    async with open_core(world.config) as core:
        planned = await plan(core, ADAS, SECRET, shared=False)
        with crash_after(2), pytest.raises(Crash):
            await forget(core, planned)
    (kept := world.home.backups / f"{DAMAGED}1").mkdir(parents=True)
    shutil.copy(world.home.database, kept)
    async with open_core(world.config) as core:
        await finish_deletions(core)
    assert await scrub(world.config) == []
    assert not kept.exists()


async def test_a_backup_that_was_made_before_the_wipe_is_scrubbed(world, monkeypatch, tmp_path):
    async with open_core(world.config) as core:
        monkeypatch.setattr("gateway.forgetting.service.wipe", lambda _: asyncio.sleep(0))
        await forgetting(core)
    await world.keryx("backup")
    assert await scrub(world.config) == []
    (path,) = kept_backups(world.config)
    Backup.open(path, None).extract(tmp_path / "copy")
    stored = (tmp_path / "copy/keryx.db").read_bytes().lower()
    assert b"my cat is tom" in stored
    assert SECRET[:-3].encode() not in stored  # The index has only its stem.


async def test_a_backup_holds_up_no_wipe_while_it_packs_its_copy(world, monkeypatch, tmp_path):
    add, busy = tarfile.TarFile.addfile, []

    def addfile(tar, info, *file):
        if info.name == "keryx.db":
            with contextlib.closing(sqlite3.connect(world.home.database, 0)) as db:
                db.executescript("INSERT INTO cursors VALUES ('a', 'b')")
                busy.append(db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
        add(tar, info, *file)

    monkeypatch.setattr(tarfile.TarFile, "addfile", addfile)
    write_backup(world.home, tmp_path / "backup.tar.gz", None)
    assert busy == [0]


async def test_a_damaged_file_that_was_kept_before_the_wipe_goes_too(world, monkeypatch):
    async with open_core(world.config) as core:
        monkeypatch.setattr("gateway.forgetting.service.wipe", lambda _: asyncio.sleep(0))
        await forgetting(core)
        await scrub_backups(core)  # As each night.
        assert await read_cursor(core.db, SCRUB_OWED)
    overwrite(world.home.database, root_of(world.home.database, "episodes"))
    await repair(world.config, said := [])
    assert "the gateway's next start deletes it" in said[-1]
    assert await scrub(world.config) == []
    assert not list(world.home.backups.glob(f"{DAMAGED}*"))


@pytest.mark.parametrize(
    ("cut_at", "answer"),
    [
        ("begin_deletion", "That question has lapsed, and nothing was forgotten."),
        ("hooks_of", "Forgotten."),
        ("wipe", "Forgotten."),
    ],
)
async def test_a_yes_that_comes_again_after_a_kill_is_told_the_truth(
    world, monkeypatch, cut_at, answer
):
    def kill(*_):
        reached.set()
        raise asyncio.CancelledError

    reached = asyncio.Event()
    await world.start()
    await world.ada.dm(f"/forget {SECRET}")
    with monkeypatch.context() as patch:
        patch.setattr(f"gateway.forgetting.service.{cut_at}", kill)
        world.ada.send("/forget yes")
        await reached.wait()
        await world.stop()
    heard = len(world.ada.heard)
    await world.start()
    assert (await until(lambda: world.ada.heard[heard:]))[0].startswith(answer)
    assert bool(await world.gateway.db.value(_HOLDING)) == (answer != "Forgotten.")


async def test_files_that_a_cut_off_expiry_left_go_with_the_next(world, monkeypatch):
    def kill(*_):
        raise Crash

    (blob := world.home.blobs / ADAS / ("a" * 24)).parent.mkdir(parents=True, exist_ok=True)
    blob.touch()
    os.utime(blob, (1e9, 1e9))
    async with open_core(world.config) as core:
        with monkeypatch.context() as patch:
            patch.setattr("gateway.forgetting.retention._older", kill)
            with pytest.raises(Crash):
                await expiring(core)
        await finish_wipe(core)
        await expiring(core)
    assert not blob.exists()
