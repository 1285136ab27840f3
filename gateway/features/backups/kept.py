"""The backups that Keryx itself keeps: their names, their pruning, and who may write them."""

import contextlib
import re
import shutil
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import structlog

from config.errors import SetupError
from config.home import Home
from config.locks import FileLock
from config.plugins import Plugins
from config.settings import Config
from gateway.features.backups.allowlists import note_settings
from gateway.features.backups.forget_again import replaced_homes
from gateway.features.backups.packing import SCRATCH, write_backup
from gateway.features.backups.schedule import BackupSettings, backup_folder
from gateway.features.backups.sealed import is_sealed
from gateway.service.contract import target_of
from memory.db.faults import explained
from memory.db.schema import check_latest
from memory.lost_files import lost_files

log = structlog.get_logger()
DAMAGED = "damaged-"
"""Starts the name of a folder in `backups`, with a database that a repair has replaced."""
HALF_FORGOTTEN = "half-forgotten"
"""An empty file in such a folder, if a forget had not finished with that database."""
_POLL_SECONDS = 0.2


def back_up(
    config: Config, path: Path | None = None, passphrase: str | None = None
) -> tuple[Path, list[str]]:
    """The file, and what it lacks. With no path, a dated one in `backup.folder`, then pruned."""
    folder, passphrase = backup_folder(config), passphrase or passphrase_of(config)
    if dated := path is None:
        if folder.resolve() == config.home.root.resolve():
            raise SetupError(
                "`backup.folder` is the home itself, so each backup would hold the earlier ones.",
                fix="Name another folder, best on another disk.",
            )
        folder.mkdir(0o700, parents=True, exist_ok=True)
    with sole_writer(config):
        suffix = ".tar.gz.enc" if passphrase else ".tar.gz"
        path = path or folder / f"{_stem(config)}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}{suffix}"
        note_settings(config, Plugins(config))
        with explained(config.home.database):  # Its backups would crowd out the good ones.
            check_latest(config.home.database)
        left_out = write_backup(config.home, path.resolve(), passphrase, folder)
        left_out += dict.fromkeys(
            f"{file.path(config.home)} is missing: `keryx doctor --repair` looks for it."
            for file in lost_files(config.home, read=False)
        )
        for problem in left_out:
            log.warning("left out of the backup", reason=problem)
        others = [old for old in _dated(config, folder) if old != path] if dated else []
        for old in others[: max(0, len(others) + 1 - config.read(BackupSettings).keep)]:
            old.unlink()
    return path, left_out


def kept_backups(config: Config) -> list[Path]:
    """The dated ones, and any other in the home's own `backups`."""
    inside = (p for p in config.home.backups.glob("[!.]*") if p.is_file() and is_sealed(p))
    folders = [folder := backup_folder(config)]
    if folder.is_relative_to(root := config.home.root):  # A restore moves it aside with the rest.
        folders += (old.root / folder.relative_to(root) for old in replaced_homes(config.home))
    dated = (path for each in folders for path in _dated(config, each))
    return sorted({path.resolve() for path in (*dated, *inside)})


def passphrase_of(config: Config) -> str | None:
    secret = config.read(BackupSettings).passphrase
    return secret.get_secret_value() if secret else None


@contextlib.contextmanager
def sole_writer(config: Config) -> Iterator[None]:
    """Waits for any other, then clears away the copies that a killed one left."""
    with sole_copier(config.home):
        for draft in backup_folder(config).glob(f".{_stem(config)}-*.tar.gz*"):
            draft.unlink()
        yield


@contextlib.contextmanager
def sole_copier(home: Home) -> Iterator[None]:
    """The part of `sole_writer` that needs no settings, which may be what a restore mends."""
    home.create()
    lock = FileLock(home.run / "backups.lock")
    while not lock.acquire():
        time.sleep(_POLL_SECONDS)
    try:
        for scratch in home.run.glob(f"{SCRATCH}*"):
            shutil.rmtree(scratch, ignore_errors=True)  # A leftover must not stop backups.
        yield
    finally:
        lock.release()


def _stem(config: Config) -> str:
    return target_of(config.home).unique_name


def _dated(config: Config, folder: Path) -> list[Path]:
    """Oldest first. Other homes may share the folder."""
    stem = re.escape(_stem(config))
    ours = re.compile(rf"{stem}-\d{{8}}T\d{{6}}Z\.tar\.gz(\.enc)?")
    return sorted(path for path in folder.glob("*") if ours.fullmatch(path.name))
