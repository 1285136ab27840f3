"""Keeps a scope's skills/ folder and its revisions the same, whichever of them changed."""

import asyncio
import itertools
from dataclasses import replace
from pathlib import Path

from config.text import well_formed
from memory.db.database import Database, Reader, Row, Transaction
from memory.skills import folders, revisions
from memory.skills.format import Card, Package, SkillError, read_card, slug
from memory.skills.revisions import Change, Source

_BY_HAND = "hand edit"


async def synchronise(db: Database, scope: str, root: Path, now: float) -> None:
    rows = await _rows(db, scope)
    on_disk = await asyncio.to_thread(folders.stamps, root)
    if _known(rows) == on_disk and all(row["head"] == row["written"] for row in rows):
        return
    async with db.write() as tx:  # Which also keeps other processes out of the folder.
        for row in await _rows(tx, scope):
            if row["head"] != row["written"]:
                await _write_out(tx, root, row)
        await _read_in(tx, scope, root, now)


async def _rows(db: Reader, scope: str) -> list[Row]:
    return await db.all("SELECT * FROM skills WHERE scope = ?", scope)


def _known(rows: list[Row]) -> dict[str, str]:
    return {row["folder"]: row["stamp"] for row in rows if row["stamp"]}


async def _write_out(tx: Transaction, root: Path, row: Row) -> None:
    old, new = await revisions.load(tx, row["written"]), await revisions.load(tx, row["head"])
    folder = row["folder"] if old else await _free_folder(tx, root, row, new)
    stamp = await asyncio.to_thread(_replace, root / folder, old, new, row["stamp"])
    await tx.run(
        "UPDATE skills SET written = head, folder = ?, stamp = ? WHERE id = ?",
        *(folder, stamp, row["id"]),
    )


async def _free_folder(tx: Transaction, root: Path, row: Row, new: Package | None) -> str:
    """A new skill's name may be that of a category, or of another skill's folder."""
    for number in itertools.count(1):
        folder: str = row["name"] if number == 1 else f"{row['name']}-{number}"
        taken = await tx.value(
            "SELECT 1 FROM skills WHERE scope = ?1 AND stamp IS NOT NULL AND id != ?3"
            " AND (folder = ?2 OR folder GLOB ?2 || '/*')",
            *(row["scope"], folder, row["id"]),
        )
        text = await asyncio.to_thread(folders.main_text, root / folder)
        if not taken and text in (None, new and new.text):
            break
    return folder


def _replace(folder: Path, old: Package | None, new: Package | None, known: str) -> str | None:
    """The folder's stamp afterwards. If it was edited meanwhile it stays, to be read in next."""
    texts = (None, old and old.text, new and new.text)
    if folders.main_text(folder) not in texts and folders.stamp(str(folder)) != known:
        return "edited"
    folders.write_folder(folder, new, old)
    return folders.stamp(str(folder)) if new else None


async def _read_in(tx: Transaction, scope: str, root: Path, now: float) -> None:
    rows = {row["name"]: row for row in await _rows(tx, scope)}
    known = _known(list(rows.values()))
    on_disk = await asyncio.to_thread(folders.stamps, root)
    on_disk = {folder: s for folder, s in on_disk.items() if folder == well_formed(folder)}
    changed = [folder for folder, stamp in on_disk.items() if known.get(folder) != stamp]
    present = {
        name
        for name, row in rows.items()
        if row["stamp"] and on_disk.get(row["folder"]) == row["stamp"]
    }
    read = await asyncio.to_thread(lambda: [_read(root / folder) for folder in changed])
    for folder, (package, card) in zip(changed, read, strict=True):
        if card.name in present:
            spare = (slug(f"{card.name[:56]}-{number}") for number in itertools.count(2))
            problem = f"{folder} has the name of another skill, `{card.name}`. Rename one."
            card = Card(next(name for name in spare if name not in present), error=problem)
        present.add(card.name)
        head = rows[card.name]["head"] if card.name in rows else None
        await _keep_edit(tx, scope, head, package, card, now)
        await tx.run(
            "UPDATE skills SET written = head, folder = ?, stamp = ? WHERE scope = ? AND name = ?",
            *(folder, on_disk[folder], scope, card.name),
        )
    for name, row in rows.items():
        if row["stamp"] and name not in present:
            removal = Change(name, None, row["head"], "person", _BY_HAND, Source("written"))
            await revisions.add(tx, scope, removal, now)
            await tx.run("UPDATE skills SET written = head, stamp = NULL WHERE id = ?", row["id"])


async def _keep_edit(
    tx: Transaction, scope: str, head: int | None, package: Package, card: Card, now: float
) -> None:
    source = Source("written")
    for old in await revisions.select(tx, "r.id = ?", head) if head else ():
        if old.card == card and await revisions.load(tx, head) == package:
            return  # Only its times changed, as after a restore.
        if old.source.kind == "installed":
            source = old.source
    change = Change(card.name, package, head, "person", _BY_HAND, source, card=card)
    await revisions.add(tx, scope, change, now)


def _read(folder: Path) -> tuple[Package, Card]:
    try:
        package = folders.read_folder(folder)
    except SkillError as error:
        return Package(""), replace(read_card("", folder.name), error=well_formed(str(error)))
    return package, read_card(package.text, folder.name)
