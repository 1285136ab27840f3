"""What a repair and a restore report and leave behind."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from gateway.features.backups.cli_restore import restore
from gateway.features.backups.kept import sole_writer
from gateway.features.backups.packing import write_backup
from gateway.features.backups.unpacking import Backup
from gateway.features.doctor.losses import Losses
from memory.lost_files import accept_loss, lost_files
from tests.memory.slices import Crash


def report(**dropped):
    return " ".join(Losses({}, None, None, False, False, dropped=Counter(dropped)).lines())


@pytest.mark.parametrize("queue", ["inbox", "outbox"])
def test_a_lost_row_of_a_queue_may_have_been_a_message(queue):
    assert "No message was lost" not in report(**{queue: 1})
    assert "No message was lost" in report(jobs=1)


def test_entries_that_were_dropped_are_reported_without_a_time():
    assert report(entries=2) == "Lost: up to 2 entries of the journal."


async def test_giving_up_one_file_of_a_message_does_not_hide_the_loss_of_another(world):
    await world.owner.dm("Hello")
    blobs = [await world.gateway.core.blobs.put("owner", data) for data in (b"one", b"two")]
    files = json.dumps([{"blob": blob, "name": "a.txt"} for blob in blobs])
    with closing(sqlite3.connect(world.home.database)) as db, db:
        query = "UPDATE entries SET body = json_set(body, '$.files', json(?)) WHERE kind = ?"
        db.execute(query, (files, "message"))
    for blob in blobs:
        (world.home.blobs / "owner" / blob).unlink()
        lost = lost_files(world.home, read=False)
        assert [file.blob for file in lost] == [blob]
        async with world.gateway.db.write() as tx:
            await accept_loss(tx, lost)


async def test_the_copy_that_a_killed_restore_left_is_cleared_away(idle_world, monkeypatch):
    def kill(home, restored):
        left.append(restored)
        raise Crash

    home, left = idle_world.home, []
    (home.root / "SOUL.md").write_text("Be brief.")
    write_backup(home, path := idle_world.root / "backup.tar.gz", None)
    monkeypatch.setattr("gateway.features.backups.cli_restore.swap_in", kill)
    with pytest.raises(Crash):
        await restore(Backup.open(path, None), home)
    left[0].mkdir()  # A real kill lets nothing tidy up.
    with sole_writer(idle_world.config):
        assert not left[0].exists()
