"""A forget and an erasure reach received files and kept backups, and outlast a restore."""

import contextlib
import gzip
import json
import random
import sqlite3
import subprocess
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from config.codec import strings_in
from gateway.features.backups import carry_over
from gateway.features.backups.kept import sole_writer
from gateway.features.backups.unpacking import Backup
from gateway.forgetting.wipe import SCRUB_OWED
from memory.db.schema import copy_database
from memory.forget.forgetting import Forgetting
from memory.forget.tombstones import Tombstone, recover
from tests.agent_core.documents import files
from tests.agent_core.notes.test_notes import remember
from tests.fakes.server import until
from tests.release.frozen import PASSPHRASE, RELEASES

pytestmark = pytest.mark.slow

SECRET = "zanzibarite"


def holding(world, text=SECRET):
    """Files of the home, and backups in it, that hold the text."""
    found = subprocess.run(["grep", "-rlia", text, world.home.root], capture_output=True, text=True)
    packed = world.home.root.rglob("*.tar.gz")
    return found.stdout.split() + [
        path
        for path in packed
        if text.lower().encode() in gzip.decompress(path.read_bytes()).lower()
    ]


async def notes(keryx, *scope):
    return [
        note["text"] for note in json.loads((await keryx("memory", "list", "--json", *scope)).out)
    ]


async def send_file(world, user, name, data):
    await user.dm(document=world.telegram.upload(data, file_name=name))


def received(world):
    return sorted(
        p.name.split("-")[0] for p in world.home.root.glob("scopes/*/workspace/received/*")
    )


async def test_a_forget_reaches_received_files_and_backups_and_no_restore_undoes_it(world, keryx):
    await remember(world, world.owner, f"Collects {SECRET}", said=f"I collect {SECRET.title()}")
    await remember(world, world.owner, "Likes tea")
    await send_file(world, world.owner, "gems.txt", f"Buy {SECRET}.".encode("utf-16"))
    await send_file(world, world.owner, "shopping.txt", b"Milk")
    await keryx("backup")
    await keryx("backup", elsewhere := world.root / "elsewhere.tar.gz")
    (kept,) = world.home.backups.iterdir()
    made_at = Backup.open(kept, None).made_at

    assert "The received file gems-" in await world.owner.dm(f"/forget {SECRET}")
    assert "still hold" not in await world.owner.press("Forget")
    assert (holding(world), received(world)) == ([], ["shopping"])
    assert Backup.open(kept, None).made_at == made_at

    await world.stop()
    for backup in (elsewhere, kept):
        world.home.database.write_bytes(b"")  # The usual reason for a restore.
        assert (await keryx("restore", backup, "--yes")).code == 0
        assert (holding(world), received(world)) == ([], ["shopping"])
        assert await notes(keryx) == ["Likes tea"]


async def test_a_document_goes_even_if_the_words_are_packed_and_were_never_shown(
    world, keryx, quick_children
):
    body = "".join(files.paragraph(f"Line {n} of a long report.") for n in range(3000))
    await send_file(world, world.owner, "report.docx", files.word(body + files.paragraph(SECRET)))
    assert not holding(world)
    await keryx("backup", path := world.root / "old.tar.gz")
    await keryx("memory", "forget", SECRET, "--yes")
    assert received(world) == []
    await world.stop()
    await keryx("restore", path, "--yes")
    assert received(world) == []


async def test_a_forget_reaches_a_backup_folder_that_a_restore_has_moved_aside(bare, keryx):
    await keryx("config", "set", "backup.folder", "copies")
    await keryx("memory", "add", f"Collects {SECRET}")
    await keryx("backup")
    await keryx("restore", next((bare.home.root / "copies").iterdir()), "--yes")
    await keryx("memory", "forget", SECRET, "--yes")
    assert list(bare.home.backups.glob("replaced-*/copies/*.tar.gz"))
    assert holding(bare) == []


async def test_a_note_forgotten_by_its_id_stays_so_and_one_written_again_is_kept(bare, keryx):
    await keryx("memory", "add", "Lives in Oslo")
    await keryx("backup", first := bare.root / "first")
    await keryx("memory", "edit", "1", "Lives in İzmir")
    await keryx("memory", "forget", "1", "--yes")
    await keryx("memory", "add", "Lives in Oslo")
    await keryx("backup", second := bare.root / "second")

    await keryx("restore", first, "--yes")
    assert await notes(keryx) == []
    await keryx("restore", second, "--yes")
    assert await notes(keryx) == ["Lives in Oslo"]


async def test_an_erased_person_leaves_every_copy_and_whoever_has_their_id_stays(world, keryx):
    await keryx("backup", empty := world.root / "empty")
    await remember(world, world.ada, f"Collects {SECRET}")
    await send_file(world, world.ada, "gems.txt", SECRET.encode())
    await keryx("backup")
    await keryx("backup", with_ada := world.root / "ada")
    await world.stop()
    with contextlib.closing(sqlite3.connect(world.home.database)) as db:
        copy_database(db, world.home.backups / "before-upgrade.db")
    await keryx("restore", with_ada, "--yes")
    assert (await keryx("people", "erase", "Ada", "--yes")).code == 0
    assert holding(world) == []
    await keryx("restore", with_ada, "--yes")
    assert holding(world) == []
    assert "Ada" not in (await keryx("people", "list")).out

    tombstones = (path := world.home.root / "forgotten.jsonl").read_text()
    await keryx("restore", empty, "--yes")
    await remember(await world.start(), world.ben, "Plays chess")
    await world.stop()
    path.unlink()
    await keryx("backup", with_ben := world.root / "ben")
    path.write_text(tombstones)
    await keryx("restore", with_ben, "--yes")
    assert await notes(keryx, "--scope", "person-2") == ["Plays chess"]


async def test_a_backup_of_the_first_release_restores_without_what_was_forgotten(bare, keryx):
    bare.environ["KERYX_BACKUP_PASSPHRASE"] = PASSPHRASE
    await keryx("restore", old := RELEASES / "0.1.0" / "backup", "--yes")
    before = await notes(keryx)
    bare.home.backups.mkdir(exist_ok=True)
    (kept := bare.home.backups / "old").write_bytes(old.read_bytes())
    assert (await keryx("memory", "forget", "hives of bees", "--yes")).code == 0
    assert kept.read_bytes() != old.read_bytes()
    await keryx("restore", old, "--yes")
    assert holding(bare, "hives of bees") == []
    assert await notes(keryx) == [note for note in before if "hives" not in note] != before


async def test_a_profiles_forget_reaches_the_backup_that_holds_all_profiles(bare, keryx):
    await keryx("profile", "create", "work")
    await keryx("-p", "work", "memory", "add", f"Collects {SECRET}")
    await keryx("memory", "add", "Likes tea")
    (bare.home.profile("work").root / "checkpoints").mkdir()
    await keryx("backup")
    assert (await keryx("-p", "work", "memory", "forget", SECRET, "--yes")).code == 0
    assert holding(bare) == []
    (kept,) = bare.home.backups.iterdir()
    assert b"work/checkpoints" not in gzip.decompress(kept.read_bytes())
    await keryx("restore", kept, "--yes")
    assert await notes(keryx) == ["Likes tea"]


async def test_a_backup_that_cannot_be_rewritten_is_named_to_the_owner_alone(world, keryx):
    await remember(world, world.ada, f"Collects {SECRET}")
    await world.owner.dm("Hi")
    await keryx("backup")
    (kept,) = world.home.backups.iterdir()
    kept.write_bytes((whole := kept.read_bytes())[:-200])
    await world.ada.dm(f"/forget {SECRET}")
    told = await world.ada.press("Forget")
    assert ("A backup may still hold it" in told, kept.name in told) == (True, False)
    assert kept.name in world.owner.heard[-1]

    kept.write_bytes(whole)
    assert (await keryx("backup", "--scrub")).code == 0
    assert holding(world) == []


async def test_the_chat_does_not_wait_for_a_long_rewrite_and_a_restart_finishes_it(
    world, keryx, monkeypatch
):
    monkeypatch.setattr("gateway.features.forget.chat._SCRUB_WAIT_SECONDS", 0)
    await remember(world, world.owner, f"Collects {SECRET}")
    await keryx("backup")
    await world.owner.dm(f"/forget {SECRET}")
    with sole_writer(world.config):
        assert "still taking it out" in await world.owner.press("Forget")
        await world.stop()
        assert len(holding(world)) == 1
    await world.start()
    await until(
        lambda: world.gateway.db.value(
            "SELECT count(*) = 0 FROM cursors WHERE name = ?", SCRUB_OWED
        )
    )
    assert holding(world) == []


@pytest.mark.parametrize("damaged", [False, True])
async def test_a_named_table_carries_over_a_restore(bare, keryx, monkeypatch, damaged):
    monkeypatch.setattr(carry_over, "CARRIED_TABLES", ("model_choices",))

    def run(sql):
        with contextlib.closing(sqlite3.connect(bare.home.database)) as db, db:
            return db.execute(sql).fetchall()

    await keryx("memory", "add", "Likes tea")
    run("INSERT INTO model_choices VALUES ('a', 'old'), ('b', 'old')")
    await keryx("backup", path := bare.root / "old")
    run("REPLACE INTO model_choices VALUES ('b', 'new'), ('c', 'new')")
    if damaged:
        bare.home.database.write_bytes(b"Not a database at all" * 99)
    done = await keryx("restore", path, "--yes")
    assert (done.code, "cannot be read" in done.err) == (0, damaged)
    expected = ["old", "old"] if damaged else ["old", "new", "new"]
    assert [model for _, model in run("SELECT * FROM model_choices")] == expected


@given(st.text('aAİıiΣσςé "\n\\', max_size=30), st.data())
def test_words_are_recovered_from_their_digest_wherever_a_forget_would_match(text, data):
    start = data.draw(st.integers(0, len(text)))
    if phrase := text[start : start + 8].strip():
        tombstone = Tombstone.new("owner", phrase, ())
        stored = json.dumps({"arguments": json.dumps({"q": unicodedata.normalize("NFD", text)})})
        words = recover([tombstone], strings_in(stored))
        assert Forgetting("owner", words[tombstone.typed]).matches(text)


async def test_a_short_word_takes_no_file_that_spells_it_by_chance(world):
    noise = random.Random(1).randbytes(20_000).replace(b"\xff", b"\0")
    await send_file(world, world.owner, "photo.bin", b"\0\x9fbOB\x02" + noise)
    await send_file(world, world.owner, "tagged.bin", noise + b"\0Comment: the house of Bob\0")
    await send_file(world, world.owner, "name.txt", b"Bob")

    await world.owner.dm("/forget Bob")
    await world.owner.press("Forget")

    assert received(world) == ["photo"]
