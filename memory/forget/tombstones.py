"""A record of each forget and erasure, by which it can be done again in an older copy of the home.

It holds digests, not words: the words are found in the copy that still has them. It is a file,
since a restore often follows the loss of the database.
"""

import hashlib
import secrets
import time
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from config.codec import decode, encode
from config.errors import KeryxError
from config.files import read_text, write_atomically
from config.home import Home

FILE = "forgotten.jsonl"
_FILE_BYTES = 256 * 1024 * 1024
_HINT_BYTES = 12
_PARITY = b"01" * 128


@dataclass(frozen=True)
class Digest:
    size: int
    hint: str
    """The last bit of each of its first bytes, so that few places in a text need hashing."""
    sha256: str

    @classmethod
    def of(cls, text: str, salt: str) -> "Digest":
        data = _plain(text)
        return cls(len(data), data[:_HINT_BYTES].translate(_PARITY).decode(), _hash(data, salt))


@dataclass(frozen=True)
class Tombstone:
    id: str
    """Also the salt of its digests."""
    at: float
    scope: str
    typed: Digest | None = None
    quotations: tuple[Digest, ...] = ()
    """For a person, their name and accounts: after a restore, an id may pass to someone else."""
    shared: bool = False
    person: int | None = None
    linked: bool = False
    """What goes is the scope's turns that came through the accounts that it quotes."""

    @classmethod
    def new(
        cls,
        scope: str,
        typed: str | None,
        quotations: Iterable[str],
        *,
        shared: bool = False,
        person: int | None = None,
        linked: bool = False,
    ) -> "Tombstone":
        salt = secrets.token_hex(16)
        digests = tuple(Digest.of(text, salt) for text in quotations if text.strip())
        first = Digest.of(typed, salt) if typed else None
        return cls(salt, time.time(), scope, first, digests, shared, person, linked)

    def quotes(self, text: str) -> bool:
        return Digest.of(text, self.id) in self.quotations


class Tombstones:
    """Add only inside a transaction of the home's database, which keeps other writers off."""

    def __init__(self, home: Home) -> None:
        self._path = home.root / FILE

    def all(self) -> list[Tombstone]:
        lines = (read_text(self._path, _FILE_BYTES) or "").split("\n")
        return [self._decode(line, n) for n, line in enumerate(lines, 1) if line.strip()]

    def _decode(self, line: str, number: int) -> Tombstone:
        try:
            return decode(Tombstone, line)
        except ValueError:
            raise KeryxError(
                f"Line {number} of {self._path} is damaged.",
                fix="Take the file from the latest backup, or delete that line.",
            ) from None

    def add(self, *tombstones: Tombstone) -> None:
        if tombstones:
            every = {tombstone.id: tombstone for tombstone in (*self.all(), *tombstones)}
            write_atomically(self._path, "".join(f"{encode(each)}\n" for each in every.values()))


def recover(tombstones: Sequence[Tombstone], texts: Iterable[str]) -> dict[Digest, str]:
    """The words of each digest that the texts hold, in lower case."""
    sought = {d: t.id for t in tombstones for d in (t.typed, *t.quotations) if d}
    found: dict[Digest, str] = {}
    for data in map(_plain, texts):
        parity = data.translate(_PARITY)
        for digest, salt in sought.items():
            hint, at = digest.hint.encode(), -1
            while digest not in found and (at := parity.find(hint, at + 1)) >= 0:
                if _hash(words := data[at : at + digest.size], salt) == digest.sha256:
                    found[digest] = words.decode()
    return found


def _plain(text: str) -> bytes:
    """One spelling for all that `Forgetting` takes to be the same."""
    cased = unicodedata.normalize("NFC", text).replace("İ", "i").lower()
    return " ".join(cased.replace("ı", "i").replace("ς", "σ").split()).encode(errors="replace")


def _hash(data: bytes, salt: str) -> str:
    return hashlib.sha256(salt.encode() + data).hexdigest()
