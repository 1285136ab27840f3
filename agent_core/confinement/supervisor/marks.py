"""Finds out whether outside text wrote a file. Keryx and each supervisor ask in the same way."""

import os
import stat
from _blake2 import blake2b

from agent_core.confinement.supervisor.links import status_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Connection

RECEIVED_SOURCE = "a received file"
NEWEST = 2**62
"""The number of a mark that is not stored yet."""
_FILE, _FROM = "the file ", ", from "
_SHOWN_CHARACTERS = 200
_LETTERS_IN_A_NAME = 24
_DISTINCT_BYTES = 32
_DIGESTED_BYTES = 4 * 1024 * 1024


class Mark:
    def __init__(self, path: str, source: str, number: int, command: str = "") -> None:
        self.path = path
        self.source = source
        self.number = number
        """Marks are numbered in the order in which they were made."""
        self.command = command
        """The digest of the command that wrote the file, if one did."""

    @property
    def description(self) -> str:
        """As the source of a conversation's taint."""
        if self.source == RECEIVED_SOURCE and not self.number:
            return self.source
        shown = self.path[-_SHOWN_CHARACTERS:].encode(errors="replace").decode()
        return f"{_FILE}{shown}{_FROM}{origin(self.source)}"


class MarkReader:
    def __init__(
        self, database: str, query: str, scope: str, oldest: int, pending: str, received: str
    ) -> None:
        """No file that last changed before `oldest` has a mark."""
        self._database, self._query, self._scope = database, query, scope
        self._oldest, self._pending, self._received = oldest, pending, f"{received}/"
        self._connection: Connection | None = None

    def find(self, path: str, status: os.stat_result) -> Mark | None:
        """`path` has no link in it, unless it is one."""
        received = f"{path}/".startswith(self._received)
        if not received and status.st_ctime_ns < self._oldest:
            return None
        try:
            with open(pending_mark(self._pending, path), encoding="utf-8") as pending:
                command, _, source = pending.read().partition(" ")
            return Mark(path, source or "outside text", NEWEST, command)
        except FileNotFoundError:
            pass
        for number, source, command, trusted in self._stored(path, status):
            return None if trusted else Mark(path, source, number, command)
        return Mark(path, RECEIVED_SOURCE, 0) if received else None

    def find_names(self, folder: str, status: os.stat_result) -> Mark | None:
        """That of an entry whose name alone is outside text."""
        if status.st_ctime_ns < self._oldest:
            return None
        for path in (f"{folder}/{name}" for name in os.listdir(folder) if is_wordy(name)):
            if (entry := status_of(path)) and (mark := self.find(path, entry)):
                return mark
        return None

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _stored(self, path: str, status: os.stat_result) -> list[tuple[int, str, str, bool]]:
        if not holds_text(path, status):
            return []
        if self._connection is None:
            from _sqlite3 import connect  # noqa: PLC0415  # Most commands never need it.

            self._connection = connect(self._database, uri=True, timeout=30)
        name = os.fsencode(path)
        wanted = (size_of(status), status.st_ctime_ns, name, self._scope)
        rows = self._connection.execute(self._query, wanted).fetchall()
        if size_of(status) < _DISTINCT_BYTES or _is_boilerplate(path):
            rows = [row for row in rows if row[1] == name]
        digest = digest_of(path, status) if rows else None
        return [row[2:] for row in rows if row[0] == digest]


def origin(source: str) -> str:
    """The first source, for text that has passed from file to file."""
    return source.rpartition(_FROM)[2] if source.startswith(_FILE) else source


def holds_text(path: str, status: os.stat_result) -> bool:
    return size_of(status) > 0 or is_wordy(path.rpartition("/")[2])


def size_of(status: os.stat_result) -> int:
    return status.st_size if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else 0


def _is_boilerplate(path: str) -> bool:
    """Many projects have the same, so only the one at the marked path is outside text."""
    installed = "/.git/" in path or "/site-packages/" in path or "/node_modules/" in path
    return installed or path.rpartition("/")[2].startswith(("LICENSE", "COPYING", ".git"))


def is_wordy(name: str) -> bool:
    """Whether a file's name could hold a sentence. If every name counted, any `ls` would taint."""
    if len(name) <= _LETTERS_IN_A_NAME // 2:
        return False
    words = "".join(character if character.isalnum() else " " for character in name).split()
    letters = sum(len(word) for word in words if word.isalpha())  # A hash has digits.
    return letters > _LETTERS_IN_A_NAME or (
        not name.isascii() and letters > _LETTERS_IN_A_NAME // 2
    )


def digest_of(path: str, status: os.stat_result) -> bytes | None:
    """Of a file's start, or of where a link leads. None if it cannot be read."""
    try:
        if not size_of(status):
            return digest(b"")
        if stat.S_ISLNK(status.st_mode):
            return digest(os.fsencode(os.readlink(path)))
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return digest(file.read(_DIGESTED_BYTES))
    except OSError:
        return None


def digest(data: bytes) -> bytes:
    return blake2b(data[:_DIGESTED_BYTES], digest_size=16).digest()


def pending_mark(folder: str, path: str) -> str:
    """A file of this name stands for the mark of a file whose writer is still running."""
    return f"{folder}/{digest(os.fsencode(path)).hex()}"
