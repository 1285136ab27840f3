"""Brings a database up to this release's format, by the scripts in `migrations/`."""

import contextlib
import fcntl
import sqlite3
from pathlib import Path

from config.errors import SetupError

BEFORE_UPGRADE = "before-upgrade.db"
_SCRIPTS = Path(__file__).parents[1] / "migrations"


def known_migrations() -> list[str]:
    return sorted(script.stem for script in _SCRIPTS.glob("*.sql"))


def applied_migrations(connection: sqlite3.Connection) -> set[str]:
    if not connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'migrations'").fetchone():
        return set()
    return {name for (name,) in connection.execute("SELECT name FROM migrations")}


def copy_database(connection: sqlite3.Connection, path: Path) -> None:
    """Write a checked copy of what the connection sees, as one file."""
    path.touch(0o600)
    with contextlib.closing(sqlite3.connect(path)) as copy:
        connection.backup(copy)
        if (verdict := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)


def migrate(path: Path) -> None:
    """Apply what is missing, all or nothing. A newer release's database is left untouched."""
    with (
        path.with_name(f".{path.name}.lock").open("a") as lock,
        contextlib.closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as connection,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)  # The daemon and a command may start together.
        known, applied = known_migrations(), applied_migrations(connection)
        if applied - set(known):
            raise SetupError(
                f"{path} was written by a newer Keryx, and was left untouched.",
                fix="Upgrade Keryx, or restore a backup made by this version.",
            )
        connection.execute("PRAGMA journal_mode = WAL")
        if missing := [name for name in known if name not in applied]:
            if applied:
                _keep_copy(connection, path)
            steps = "".join(
                f"{(_SCRIPTS / f'{name}.sql').read_text()}\n"
                f"INSERT INTO migrations VALUES ('{name}');"
                for name in missing
            )
            connection.executescript(
                "BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY);"
                f"{steps} COMMIT"
            )


def _keep_copy(connection: sqlite3.Connection, path: Path) -> None:
    """The way back to the release before, however Keryx was upgraded."""
    (folder := path.with_name("backups")).mkdir(0o700, exist_ok=True)
    (draft := folder / f".{BEFORE_UPGRADE}").unlink(missing_ok=True)
    copy_database(connection, draft)
    draft.replace(folder / BEFORE_UPGRADE)
