import asyncio
import contextlib
import gzip
import io
import json
import os
import shutil
import sqlite3
import subprocess
import tarfile

import pytest

from config.errors import KeryxError
from config.home import Home
from config.locks import FileLock
from config.settings import Config
from gateway.features.backups import sealed
from gateway.features.backups.schedule import ScheduledCommands, last_run, schedules
from memory.db import schema
from tests.fakes.model import calls, says
from tests.fakes.server import until

SKILL = "---\nname: tea\ndescription: Make tea\n---\nBoil water.\n"


def rows(home):
    with contextlib.closing(sqlite3.connect(home.database)) as db:
        tables = db.execute("SELECT name FROM sqlite_schema WHERE sql LIKE 'CREATE TABLE%'")
        return {t: db.execute(f"SELECT * FROM '{t}'").fetchall() for (t,) in tables.fetchall()}


def files(root, skipped=("run", "logs", "backups")):
    return {
        str(path.relative_to(root)): (
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
            path.lstat().st_mode & 0o100,
        )
        for path in root.rglob("*")
        if not set(path.relative_to(root).parts) & set(skipped)
        and ("keryx.db" not in path.name or not skipped)
    }


def move(world):
    world.home = Home(world.root / "new")
    world.environ["KERYX_HOME"] = str(world.home.root)


@pytest.fixture
async def small(bare, keryx):
    bare.home.persona.write_text("Be kind.")
    await keryx("backup", path := bare.root / "small.tar.gz")
    return path


@pytest.mark.slow
async def test_a_backup_under_load_restores_with_everything_equal(world, keryx):
    old, workspace = world.home, world.home.workspace("owner")
    (skill := old.scope("owner") / "skills" / "tea").mkdir(parents=True)
    (skill / "SKILL.md").write_text(SKILL)
    (workspace / "empty").mkdir(parents=True)
    (workspace / os.fsdecode(b"caf\xe9.sh")).write_text("#!/bin/sh")
    (workspace / os.fsdecode(b"caf\xe9.sh")).chmod(0o700)
    (workspace / "link").symlink_to("/nowhere/python")
    old.profile("work").create()
    old.profile("work").persona.write_text("At work.")
    world.model.default = lambda request: (
        says("Noted.")
        if request["messages"][-1]["role"] == "tool"
        else calls(
            "memory", action="add", target="user", content=f"Fact {len(world.model.requests)}"
        )
    )
    await world.owner.dm("Hello")
    before, path = rows(old), world.root / "load.tar.gz"
    process = await world.spawn("backup", path)
    while process.returncode is None:
        world.ada.send("More")
        await world.owner.dm("More")
    assert process.returncode == 0
    await world.stop()
    after = rows(old)
    await keryx("backup", final := world.root / "rest.tar.gz")

    move(world)
    assert (await keryx("restore", path, "--resume")).code == 0
    caught = rows(world.home)
    for table in ("entries", "note_revisions", "usage"):
        assert caught[table] == after[table][: len(caught[table])]
        assert len(before[table]) < len(caught[table])
    notes = json.loads((await keryx("memory", "history", "--json")).out)
    assert {note["author"] for note in notes} == {"agent"}  # The files were in step with it.

    assert (await keryx("restore", final, "--resume", "--yes")).code == 0
    assert (rows(world.home), files(world.home.root)) == (after, files(old.root))
    assert (
        b"SOUL.md" in subprocess.run(["tar", "tzf", final], capture_output=True, check=True).stdout
    )


@pytest.mark.full
async def test_nothing_old_fires_after_a_restore(world, keryx):
    gate = asyncio.Event()
    world.model.script(
        calls("terminal", command="echo precious | xargs rm -r"), says("Late.", gate=gate)
    )
    await world.owner.dm("Clean up")
    world.ada.send("Slow one")
    await until(lambda: len(world.model.requests) == 2)
    world.ada.send("/new")
    world.telegram.fail("sendMessage", 429, retry_after=3000)
    world.ben.send("Unsent")
    await until(lambda: not world.telegram.faults)
    for name, schedule in (("once", "in 1 hour"), ("often", "every 1 hour")):
        await keryx("cron", "add", schedule, "Ping", "--name", name, "--verbatim")
    await world.stop()
    with contextlib.closing(sqlite3.connect(world.home.database)) as db, db:
        db.execute(
            "UPDATE jobs SET next_run = 1, schedule = json_replace(schedule, '$.rule.at', 1)"
        )
    await keryx("backup", path := world.root / "busy.tar.gz")

    move(world)
    done = await keryx("restore", path)
    assert "Approvals: 1, turns: 1, messages: 1, sends: 1, job runs: 2" in done.err
    sent = len(world.telegram.sent)
    await (await world.start()).settled()
    assert (len(world.telegram.sent), len(world.model.requests)) == (sent, 3)
    assert "No question" in await world.owner.dm("/approve")
    jobs = json.loads((await keryx("cron", "list", "--json")).out)
    assert [job["state"] for job in jobs] == ["paused", "active"]
    assert await world.ada.dm("Again") == "You said: Again"
    assert "Slow one" in world.model.last_prompt


@pytest.mark.full
async def test_every_cut_and_every_changed_byte_is_noticed(small):
    whole = small.read_bytes()
    damaged = [whole[:size] for size in range(len(whole))] + [whole + b"\0"]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for data in damaged:
        small.write_bytes(data)
        with pytest.raises(KeryxError):
            sealed.verify(small, None)


async def test_a_refused_restore_changes_nothing_and_an_agreed_one_keeps_the_old(
    bare, keryx, small
):
    bare.home.persona.write_text("Newer.")
    (cut := bare.root / "cut").write_bytes(small.read_bytes()[:-30])
    before = files(bare.home.root, ())
    assert "cut off or altered" in (await keryx("restore", cut, "--yes")).err
    assert "Pass --yes" in (await keryx("restore", small)).err
    assert files(bare.home.root, ()) == before
    assert (await keryx("restore", small, "--yes")).code == 0
    assert bare.home.persona.read_text() == "Be kind."
    assert [path.read_text() for path in bare.home.backups.glob("*/SOUL.md")] == ["Newer."]


@pytest.mark.parametrize(
    ("migration", "member", "said"),
    [("999_future", "SOUL.md", "newer Keryx"), ("001_spine", "../escaped", "not a Keryx backup")],
)
async def test_a_well_sealed_file_may_still_be_refused(bare, keryx, migration, member, said):
    manifest = {"format": 1, "version": "9", "made_at": 1, "migrations": [migration]}
    with (
        sealed.sealing(path := bare.root / "odd", None) as stream,
        gzip.open(stream, "wb") as zipped,
        tarfile.open(fileobj=zipped, mode="w|") as tar,
    ):
        for name, data in {"keryx-backup.json": json.dumps(manifest).encode(), member: b""}.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(info, io.BytesIO(data))
    assert said in (await keryx("restore", path, "--yes")).err
    left = {path.name for path in bare.home.root.rglob("*") if path.is_file()}
    assert left <= {"daemon.lock", "backups.lock"}


@pytest.mark.full
async def test_an_encrypted_backup_opens_only_whole_and_with_its_passphrase(bare, keryx):
    bare.home.persona.write_text("Be kind.")
    bare.environ["KERYX_BACKUP_PASSPHRASE"] = "correct horse"
    await keryx("backup", path := bare.root / "locked")
    (cut := bare.root / "cut").write_bytes(path.read_bytes()[:-1])
    assert b"\x1f\x8b\x08" not in path.read_bytes()
    move(bare)
    assert "cut off" in (await keryx("restore", cut)).err
    assert (await keryx("restore", path)).code == 0
    assert bare.home.persona.read_text() == "Be kind."
    bare.environ["KERYX_BACKUP_PASSPHRASE"] = "wrong horse"
    assert "passphrase is wrong" in (await keryx("restore", path, "--check")).err


async def test_dated_backups_are_pruned_and_other_files_are_not(bare, keryx, small):
    (bare.root / "letter.txt").write_text("Dear Ada")
    await keryx("backup")
    (first,) = bare.home.backups.iterdir()
    stem = first.name.rpartition("-")[0]
    first.rename(first.with_name(f"{stem}-20200102T000000Z.tar.gz"))
    for name in (*(f"{stem}-20200101T00000{n}Z.tar.gz" for n in range(6)), "mine.tar.gz"):
        (bare.home.backups / name).touch()
    await keryx("backup")
    left = {path.name for path in bare.home.backups.iterdir()}
    assert len(left) == 8
    assert left > {"mine.tar.gz", f"{stem}-20200102T000000Z.tar.gz"}
    assert "Pass --yes" in (await keryx("backup", bare.root / "letter.txt")).err
    assert "part of the home" in (await keryx("backup", bare.home.persona, "--yes")).err


async def test_no_backup_holds_another_however_the_home_is_reached(bare, keryx):
    (link := bare.root / "link").symlink_to(bare.home.root)
    (disk := bare.root / "disk").mkdir()
    (link / "disk").symlink_to(disk)
    (link / "loop").symlink_to("loop")
    (link / "scripts").mkdir()
    (link / "scripts" / ".env.local").write_text("Named as a draft of `env` would be.")
    bare.environ |= {"KERYX_HOME": str(link), "KERYX_BACKUP_FOLDER": str(disk)}
    for words in ([], [link / "env"], [link / "env"]):
        assert (await keryx("backup", *words)).code == 0
    with tarfile.open(link / "env") as tar:
        names = {name for name in tar.getnames() if not name.startswith("logs")}
    assert names == {"keryx-backup.json", "loop", "scripts", "scripts/.env.local"}
    bare.environ["KERYX_BACKUP_FOLDER"] = "."
    assert "is the home itself" in (await keryx("backup")).err


async def test_a_backup_says_what_it_lacks(bare, keryx):
    (deep := bare.home.profile("work").workspace("owner").joinpath(*"a" * 100)).mkdir(parents=True)
    done = await keryx("-p", "work", "backup", bare.root / "work.tar.gz")
    assert (done.code, "It holds only work" in done.err) == (0, True)
    logged = (await keryx("-p", "work", "logs", "--level", "warning")).out
    assert all(f"{deep.parents[1]} is over 100 folders deep" in t for t in (done.err, logged))


@pytest.mark.full
async def test_the_daemon_backs_up_on_schedule_and_tells_of_a_failure(idle_world, keryx):
    world = idle_world
    world.environ["KERYX_BACKUP_SCHEDULE"] = "every day at 3am"
    await world.start()
    await world.owner.dm("Hello")

    async def ran():
        return (await last_run(world.gateway.db, "backup")).at

    await until(ran)
    (made,) = world.home.backups.iterdir()
    assert (await keryx("restore", made, "--check")).code == 0
    world.home.backups.rename(world.root / "moved")
    world.home.backups.touch()
    world.clock.skip(86400)
    await until(lambda: "scheduled backup failed" in world.owner.heard[-1])
    assert "scheduled backup failed" in (await keryx("doctor")).out


@pytest.mark.slow
async def test_a_default_home_is_backed_up_each_night_without_waking_its_host(world, keryx):
    await world.owner.dm("Hello")
    (world.home.root / "checkpoints").mkdir(exist_ok=True)
    assert (world.home.backups.exists(), await ScheduledCommands(world.gateway).next_work()) == (
        False,
        None,
    )
    world.clock.skip(86400)
    await until(lambda: list(world.home.backups.glob("keryx-*")))
    with tarfile.open(*world.home.backups.glob("keryx-*")) as tar:
        assert {"keryx.db", "checkpoints"} & set(tar.getnames()) == {"keryx.db"}


@pytest.mark.slow
async def test_the_owner_hears_when_the_default_backup_fails(world):
    await world.owner.dm("Hello")
    world.home.backups.touch()
    world.clock.skip(86400)
    await until(lambda: "scheduled backup failed" in world.owner.heard[-1])


@pytest.mark.full
async def test_the_owner_hears_once_of_each_file_that_the_nightly_backup_lacks(world):
    async def night():
        heard, before = len(world.owner.heard), (await last_run(world.gateway.db, "backup")).at

        async def ran():
            return (await last_run(world.gateway.db, "backup")).at > before

        world.clock.skip(86400)
        await until(ran, seconds=60)
        await world.settled()
        return "".join(world.owner.heard[heard:])

    await world.owner.dm("Hello")
    world.home.root.joinpath("first", *"a" * 100).mkdir(parents=True)
    assert "first/a" in await night()
    assert await night() == ""
    world.home.root.joinpath("second", *"a" * 100).mkdir(parents=True)
    told = await night()
    assert ("second/a" in told, "first/a" in told) == (True, False)


def test_the_daily_backup_can_be_turned_off(tmp_path):
    assert schedules(Config(Home(tmp_path), {})) == {"backup": "0 3 * * *"}
    assert schedules(Config(Home(tmp_path), {"KERYX_BACKUP_SCHEDULE": "Off"})) == {}


async def test_a_backup_does_not_fill_the_disk(bare, keryx, small, monkeypatch):
    usage = shutil.disk_usage(bare.root)._replace(total=10**10, free=199 * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "too little room" in (await keryx("backup")).err
    assert list(bare.home.backups.iterdir()) == []


@pytest.mark.full
async def test_a_running_home_is_not_replaced(idle_world, keryx):
    await idle_world.daemon()
    await keryx("backup", path := idle_world.root / "live")
    assert "keryx gateway stop" in (await keryx("restore", path, "--yes")).err


async def test_a_running_profile_is_named_in_the_command_that_stops_it(bare, keryx):
    await keryx("profile", "create", "work")
    await keryx("backup", path := bare.root / "all")
    (lock := FileLock(bare.home.profile("work").daemon_lock)).acquire()
    assert "`keryx -p work gateway stop`" in (await keryx("restore", path, "--yes")).err
    lock.release()


async def test_a_migration_keeps_a_copy_and_a_newer_home_is_refused_untouched(
    bare, keryx, monkeypatch
):
    known = schema.known_migrations()
    with monkeypatch.context() as older:
        older.setattr(schema, "known_migrations", lambda: known[:-1])
        schema.migrate(bare.home.database)
    await keryx("memory", "add", "Likes tea")
    with contextlib.closing(sqlite3.connect(bare.home.backups / "before-upgrade.db")) as copy:
        assert schema.applied_migrations(copy) == set(known[:-1])
    monkeypatch.setattr(schema, "known_migrations", lambda: known[:-1])
    before = bare.home.database.read_bytes()
    assert "newer Keryx" in (await keryx("memory", "add", "Likes coffee")).err
    assert bare.home.database.read_bytes() == before
