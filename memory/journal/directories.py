"""The store of working directories: where each conversation's commands run."""

from dataclasses import dataclass

from memory.db.database import Reader, Transaction


@dataclass(frozen=True)
class Directory:
    path: str = ""
    folder: str = ""
    """The last one that was chosen before any outside text arrived."""


async def directory_of(db: Reader, conversation: int, backend: str, start: str) -> Directory:
    row = await db.one(
        "SELECT path, folder FROM working_directories"
        " WHERE (conversation, backend, start) = (?, ?, ?)",
        *(conversation, backend, start),
    )
    return Directory(*row) if row else Directory()


async def save_directory(
    tx: Transaction, conversation: int, backend: str, start: str, directory: Directory
) -> None:
    await tx.run(
        "REPLACE INTO working_directories VALUES (?, ?, ?, ?, ?)",
        *(conversation, backend, start, directory.path, directory.folder),
    )


async def inherit_directories(tx: Transaction, child: int, parent: int) -> None:
    await tx.run(
        "INSERT INTO working_directories SELECT ?, backend, start, path, folder"
        " FROM working_directories WHERE conversation = ?",
        *(child, parent),
    )
