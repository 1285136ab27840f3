"""A file that shows any change to any of its bytes, and that a passphrase may also lock.

Plain, it is a gzip stream and then an empty gzip member named by that stream's SHA-256, so `tar`
reads it. Locked, it is a header line, a salt for scrypt, and the plain form under Cobblestone-256.
"""

import contextlib
import functools
import hashlib
import io
import os
import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag

from config.errors import KeryxError

_LOCKED = b"keryx-backup/1 scrypt cobblestone-256\n"
_GZIP = b"\x1f\x8b"
_SALT_BYTES = 16
_CHUNK_BYTES = 1024 * 1024


def is_locked(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_LOCKED)) == _LOCKED


def is_sealed(path: Path) -> bool:
    """By its look alone."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_seal("0" * 64))))
        return file.read().startswith(_seal("")[:17]) or is_locked(path)


@contextlib.contextmanager
def sealing(path: Path, passphrase: str | None) -> Iterator[BinaryIO]:
    """Takes a gzip stream. `path` is replaced only by a file that has been read back whole."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    draft, digest = Path(name), hashlib.sha256()
    try:
        with os.fdopen(descriptor, "wb") as file, _locking(file, passphrase) as write:
            with io.BufferedWriter(_Sink(digest.update, write)) as stream:
                yield stream
            write(_seal(digest.hexdigest()))
        verify(draft, passphrase)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def unsealing(path: Path, passphrase: str | None) -> Iterator[BinaryIO]:
    """Gives the gzip stream. Only reading it to its end checks the seal."""
    with path.open("rb") as file, io.BufferedReader(_Source(_checked(file, passphrase))) as stream:
        yield stream


def verify(path: Path, passphrase: str | None) -> None:
    with unsealing(path, passphrase) as stream:
        drain(stream)


def drain(stream: BinaryIO) -> None:
    while stream.read(_CHUNK_BYTES):
        pass


@contextlib.contextmanager
def _locking(file: BinaryIO, passphrase: str | None) -> Iterator[Callable[[bytes], object]]:
    if passphrase:
        file.write(_LOCKED + (salt := os.urandom(_SALT_BYTES)))
        cipher = Cobblestone256Encryptor(_key(passphrase, salt), context=_LOCKED)
        yield lambda data: file.write(cipher.update(data))
        file.write(cipher.finalize())
    else:
        yield file.write
    file.flush()
    os.fsync(file.fileno())


def _unlocked(file: BinaryIO, passphrase: str | None) -> Iterator[bytes]:
    header, chunks = file.read(len(_LOCKED)), iter(lambda: file.read(_CHUNK_BYTES), b"")
    if header.startswith(_GZIP):
        yield header
        yield from chunks
        return
    if header != _LOCKED:
        raise KeryxError(f"{file.name} is not a backup that this Keryx can read.")
    cipher = Cobblestone256Decryptor(_key(passphrase or "", file.read(_SALT_BYTES)), _LOCKED)
    try:
        yield from map(cipher.update, chunks)
        yield cipher.finalize()
    except InvalidTag:
        raise KeryxError(
            f"The passphrase is wrong, or {file.name} is cut off or altered."
        ) from None


def _checked(file: BinaryIO, passphrase: str | None) -> Iterator[bytes]:
    digest, held = hashlib.sha256(), b""
    size = len(_seal(digest.hexdigest()))
    for chunk in _unlocked(file, passphrase):
        held += chunk
        ready, held = held[:-size], held[-size:]
        digest.update(ready)
        yield ready
    if held != _seal(digest.hexdigest()):
        raise KeryxError(
            f"{file.name} is cut off or altered, or is no Keryx backup.", fix="Use another copy."
        )


def _seal(digest: str) -> bytes:
    named, nothing = _GZIP + b"\x08\x08\0\0\0\0\0\xff", b"\x03\0" + bytes(8)
    return named + f"sha256:{digest}\0".encode() + nothing


@functools.lru_cache(1)
def _key(passphrase: str, salt: bytes) -> bytes:
    typed = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogateescape")
    return hashlib.scrypt(typed, salt=salt, n=2**17, r=8, p=1, maxmem=2**28, dklen=32)


class _Sink(io.RawIOBase):
    def __init__(self, *takers: Callable[[bytes], object]) -> None:
        self._takers = takers

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        for take in self._takers:
            take(bytes(data))
        return len(data)


class _Source(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
