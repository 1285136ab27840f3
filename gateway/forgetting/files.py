"""Which of a scope's files hold what is to be forgotten."""

import asyncio
import contextlib
import itertools
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from agent_core.confinement.marks import RECEIVED
from agent_core.core import Core
from agent_core.sandboxes.protected import Protected
from config.errors import KeryxError
from config.home import Home
from config.plugins import lazy
from config.text import decode_text
from gateway.forgetting.plan import Erasure
from memory.forget.forgetting import Forgetting

_FILE_BYTES = 64 * 1024 * 1024
_WORKSPACE_FILES = 2000
_PACKED = (b"%PDF", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
"""The starts of documents whose words a search of their bytes can miss."""
_parse_document = lazy("agent_core.documents.reading:parse_document")


def received_files(home: Home, scope: str) -> list[Path]:
    """A command may have left links in the workspace, which are not followed."""
    folder = home.workspace(scope) / RECEIVED
    if folder.is_symlink():
        return []
    return sorted(path for path in folder.glob("*") if path.is_file() and not path.is_symlink())


async def find_stored(core: Core, erasure: Erasure) -> None:
    """Add to a plan the blobs and the received files that go."""
    forgetting, home = erasure.forgetting, core.config.home
    blobs = _holding(core, forgetting, (home.blobs / forgetting.scope).glob("*"))
    erasure.blobs |= await asyncio.to_thread(lambda: {blob.name for blob in blobs})
    received = await asyncio.to_thread(received_files, home, forgetting.scope)
    plainly = await asyncio.to_thread(lambda: set(_holding(core, forgetting, received)))
    for path in received:
        if (
            path in plainly
            or forgetting.matches(f"{path.name}\0{path.name.replace('_', ' ')}")
            or any(path.name in text for text in erasure.read_out)
            or await _holds_when_parsed(core, forgetting, path)
        ):
            erasure.received.add(path.name)


def left_in_workspace(core: Core, forgetting: Forgetting) -> list[Path]:
    folder = core.config.home.scope(forgetting.scope)
    return list(_holding(core, forgetting, itertools.islice(folder.rglob("*"), _WORKSPACE_FILES)))


def readings_of(path: Path) -> set[str]:
    data = _start_of(path)
    return {decode_text(data), data.decode(errors="replace")}


async def _holds_when_parsed(core: Core, forgetting: Forgetting, path: Path) -> bool:
    if not (data := await asyncio.to_thread(_start_of, path)).startswith(_PACKED):
        return False
    try:
        document = await _parse_document(core.children, path.name, data)
    except KeryxError:  # What cannot be read was never shown to a model either.
        return False
    return document is not None and await asyncio.to_thread(forgetting.matches, document.text)


def _start_of(path: Path) -> bytes:
    with contextlib.suppress(FileNotFoundError, PermissionError), path.open("rb") as file:
        return file.read(_FILE_BYTES)
    return b""


def _holding(core: Core, forgetting: Forgetting, paths: Iterable[Path]) -> Iterator[Path]:
    protected = Protected(core.config).identities()
    for path in paths:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            found = path.lstat()
            ours = stat.S_ISREG(found.st_mode) and (found.st_dev, found.st_ino) not in protected
            if ours and any(map(forgetting.matches_file, readings_of(path))):
                yield path
