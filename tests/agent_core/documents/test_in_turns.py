import contextlib
import re
import sqlite3

import pytest

from agent_core.children.pool import Children
from agent_core.recall.knowledge import scan_folders
from config.errors import KeryxError
from tests.agent_core.documents.files import pdf, workbook
from tests.agent_core.tools.working import asked, use, workspace


async def send(world, user, name, data):
    return await user.dm(document=world.telegram.upload(data, file_name=name), caption="Here")


async def test_a_short_document_arrives_in_the_turn_and_taints_it(world):
    said = await send(world, world.owner, "lease.pdf", pdf("Rent is 900", None))
    assert "I could not read all of “lease.pdf”. These pages are scans" in said
    assert "[page 1]\nRent is 900" in world.model.last_prompt
    assert "a received document" in await asked(
        world, world.owner, "terminal", command="date", host=True
    )


async def test_a_long_one_is_paged_and_searched(world):
    pages = [f"Clause {number} " + "of the usual kind " * 5 for number in range(1, 400)]
    await send(world, world.ada, "terms.pdf", pdf(*pages, "The deposit is returned in May"))
    assert "deposit" not in world.model.last_prompt
    path = re.search(r"\[File: (.*?),", world.model.last_prompt)[1]
    found = await use(world, world.ada, "search_files", pattern="depos.t", path=path)
    line = int(re.search(r":(\d+):The deposit", found)[1])
    page = await use(world, world.ada, "read_file", path=path, offset=line - 1)
    assert page.startswith("[page 400]\nThe deposit is returned in May")


async def test_a_guest_pages_without_a_workspace(idle_world, no_children):
    idle_world.environ["TELEGRAM_ALLOW_ALL_USERS"] = "1"
    world = await idle_world.start()
    await send(world, world.stranger, "notes.txt", b"word " * 5000 + b"The end")
    stored = re.search(r'read_output with id "(\w+)"', world.model.last_prompt)[1]
    page = await use(world, world.stranger, "read_output", id=stored, offset=24_000)
    assert page.endswith("The end")
    assert not list(world.home.root.glob("scopes/*/workspace/received"))


async def test_the_owners_own_database_is_read_with_its_log_and_does_not_taint(world):
    with contextlib.closing(sqlite3.connect(path := workspace(world) / "shop.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (7)")
        sql = "SELECT n FROM t"
        assert await use(world, world.owner, "query_data", path=str(path), sql=sql) == "n\n7"
    assert await use(world, world.owner, "terminal", command="echo free") == "free"
    own = await use(world, world.owner, "query_data", path=str(world.home.database))
    assert "never open" in own


async def test_knowledge_folders_cite_the_page_and_name_what_they_cannot_read(idle_world):
    (folder := idle_world.root / "papers").mkdir()
    (folder / "boiler.PDF").write_bytes(pdf("Safety first", "Bleed the radiators in autumn"))
    (folder / "scan.pdf").write_bytes(pdf(None))
    (folder / "~$open.docx").write_bytes(b"lock")
    idle_world.environ["KERYX_RECALL_FOLDERS"] = str(folder)
    world = await idle_world.start()
    (problem,) = (await scan_folders(world.gateway.db, world.config)).problems
    assert "scan.pdf. It is a scan" in problem
    await world.owner.dm("When do I bleed the radiators?")
    assert "boiler.PDF, page 2: Bleed the radiators" in world.model.last_prompt


async def test_a_parser_cannot_take_the_machines_memory(idle_world):
    def corners(book):
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD4096", 1)  # 2 GB, once every cell between them is held.

    with pytest.raises(KeryxError, match="memory"):
        await Children(idle_world.config).call("documents.formats:read", workbook(corners), name="")


async def test_a_parser_that_takes_too_long_is_stopped(idle_world):
    with pytest.raises(KeryxError, match="not done after 0 s"):
        await Children(idle_world.config).call("documents.formats:read", b"a", seconds=0, name="")


async def test_a_file_that_is_too_large_is_told_to_the_person_and_the_model(world, monkeypatch):
    monkeypatch.setattr("gateway.sessions.intake.ATTACHMENT_BYTES", 5)
    assert "larger than" in await send(world, world.ada, "notes.txt", b"Six...")
    assert "could not read the document “notes.txt”" in world.model.last_prompt
    monkeypatch.setattr("gateway.sessions.intake.ATTACHMENTS", 0)
    assert "only the first 0 attachments" in await send(world, world.ada, "notes.txt", b"One")
