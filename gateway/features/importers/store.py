"""What one migration has done, and what earlier ones had."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

from memory.db.database import Reader, Transaction


@dataclass
class Tally:
    imported: Counter[str] = field(default_factory=Counter)
    known: Counter[str] = field(default_factory=Counter)

    def count(self, kind: str, *, new: bool, number: int = 1) -> None:
        (self.imported if new else self.known)[kind] += number


async def was_imported(db: Reader, *thing: object) -> bool:
    return bool(await db.value("SELECT 1 FROM migrated WHERE digest = ?", _digest(thing)))


async def imported_job(db: Reader, *thing: object) -> int | None:
    job: int | None = await db.value("SELECT job FROM migrated WHERE digest = ?", _digest(thing))
    return job


async def mark_imported(tx: Transaction, *thing: object, job: int | None = None) -> None:
    await tx.run("INSERT OR IGNORE INTO migrated VALUES (?, ?)", _digest(thing), job)


def _digest(thing: tuple[object, ...]) -> str:
    return hashlib.sha256(ascii(thing).encode()).hexdigest()
