"""Says whether a watch's process still lives, and until when the changes were surely its own.

A lease is a locked file whose time lies a little ahead, so both facts outlast a kill.
"""

import contextlib
import os
import time
from pathlib import Path

from config.locks import FileLock, is_held

RENEWAL_SECONDS = 1
_SUFFIX = ".lease"


class Lease:
    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self._path = folder / f"{name}{_SUFFIX}"
        self._lock = FileLock(self._path)

    @property
    def held(self) -> bool:
        return is_held(self._path)

    @property
    def until(self) -> float:
        try:
            return self._path.stat().st_mtime
        except FileNotFoundError:
            return 0

    def take(self) -> None:
        self._lock.acquire()
        self.renew()

    def renew(self, seconds: float = 2 * RENEWAL_SECONDS) -> None:
        until = time.time() + seconds
        os.utime(self._path, (until, until))

    def release(self) -> None:
        self._lock.release()

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            self._path.unlink()
