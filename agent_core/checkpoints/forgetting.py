"""Takes what is to be forgotten out of a scope's checkpoints.

A copy may be all that is left of a file, so it stays if a search shows that it lacks the words.
"""

import asyncio
import codecs
import contextlib
import itertools
import math
import mimetypes
import time
import zlib
from collections.abc import Awaitable, Callable, Iterable, Iterator, Set
from functools import partial
from pathlib import PurePath
from typing import Any

from agent_core.checkpoints.bounds import LARGEST_FILE
from agent_core.checkpoints.disk import CHUNK_BYTES
from agent_core.checkpoints.recorder import Recorder
from agent_core.checkpoints.states import State, lineage
from agent_core.checkpoints.store import UNSURE, Store
from agent_core.children.pool import Children
from config.errors import KeryxError
from config.plugins import lazy
from config.text import encoding_of
from memory.forget.forgetting import Forgetting

_SECONDS = 10  # Messages wait meanwhile, so what is left unsearched by then goes too.
_OVERLAP = 10_000
_MEDIA = ("image/", "audio/", "video/", "font/")
_DOCUMENTS = (".pdf", ".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".epub", ".xls")
_PACKED = (
    b"PK\x03\x04", b"%PDF", b"\x1f\x8b", b"\xd0\xcf", b"(\xb5/\xfd", b"BZh", b"\xfd7zXZ",
    b"7z\xbc", b"PACK\0",
)  # fmt: skip
"""How the documents and archives start whose words a search of their bytes would not find."""

_parse_document = lazy("agent_core.documents.reading:parse_document")

Use = Callable[[Callable[[Recorder], Any]], Awaitable[Any]]
"""Does some work on the scope's store, in a thread."""


async def forget_copies(use: Use, children: Children, forgetting: Forgetting) -> None:
    spared = set()
    copies: dict[bytes, str] = await use(_copies)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS):
            for content, path in copies.items():
                if path.lower().endswith(_DOCUMENTS) and await _document_lacks_it(
                    use, children, content, path, forgetting
                ):
                    spared.add(content)
    await use(partial(_drop, forgetting=forgetting, spared=spared))


def _copies(recorder: Recorder) -> dict[bytes, str]:
    """Those that an undo may need, each with a path. The smallest first: people write those."""
    store = recorder.store
    changes = store.changes([checkpoint.number for checkpoint in store.checkpoints()]).values()
    states = [(state, c.path) for c in changes for state in (c.before, c.after)]
    watched = filter(recorder.watched, store.files_seen_before(math.inf))
    states += [(store.last_seen(path), path) for path in watched]
    files = sorted((s.size, s.content, path) for s, path in states if s and s.is_file and s.content)
    return {content: path for _, content, path in files}


async def _document_lacks_it(
    use: Use, children: Children, content: bytes, path: str, forgetting: Forgetting
) -> bool:
    try:
        data: bytes = await use(lambda recorder: b"".join(recorder.store.read(content)))
        document = await _parse_document(children, PurePath(path).name, data)
    except (KeryxError, OSError):
        return False
    return document is not None and not await asyncio.to_thread(
        lambda: forgetting.matches(document.text) or _holds([data], "utf-8", forgetting)
    )


def _drop(recorder: Recorder, forgetting: Forgetting, spared: Set[bytes]) -> None:
    store, deadline = recorder.store, time.monotonic() + _SECONDS
    doomed = {
        content
        for content, path in sorted(_copies(recorder).items(), key=lambda copy: _is_media(copy[1]))
        if content not in spared and _may_hold(store, content, path, forgetting, deadline)
    }

    def cleaned(state: State | None) -> State | None:
        if state is None or not state.content:
            return state
        if state.is_link:
            found = forgetting.matches(state.content.decode(errors="replace"))
        else:
            found = state.content in doomed
        return state._replace(content=None) if found else state

    numbers = [checkpoint.number for checkpoint in store.checkpoints()]
    for number in numbers:
        for row, change in store.changes([number]).items():
            path = change.path
            if forgetting.matches(path):
                store.drop_change(row)
                folder = next(p for p in lineage(path) if p == "/" or not forgetting.matches(p))
                store.add_missed(number, {folder: "a file's name there was forgotten"})
            else:
                store.set_states(row, cleaned(change.before), cleaned(change.after))
    store.drop_missed(filter(forgetting.matches, store.missed(numbers)))
    # The copies of unchanged files are taken again when they are next needed.
    for path in store.files_seen_before(math.inf):
        state = cleaned(store.last_seen(path)) if recorder.watched(path) else None
        store.see(path, state, UNSURE, recorder.now)
    store.sweep()


def _may_hold(
    store: Store, content: bytes, path: str, forgetting: Forgetting, deadline: float
) -> bool:
    late = time.monotonic() > deadline
    if late and not _is_media(path):
        return True
    try:
        first = next(store.read(content))
        encoding = encoding_of(first)
        if late:  # The name alone would also pass a playlist or, on some systems, TypeScript.
            return b"\0" not in first or encoding.startswith(("utf-16", "utf-32"))
        if first.startswith(_PACKED):
            return True
        if ".git/objects/" in path and len(PurePath(path).parent.name) == 2:
            return _object_may_hold(store.read(content), forgetting)
        return _holds(store.read(content), encoding, forgetting)
    except (OSError, zlib.error):
        return True


def _is_media(path: str) -> bool:
    return (mimetypes.guess_type(path)[0] or "").startswith(_MEDIA)


def _object_may_hold(chunks: Iterable[bytes], forgetting: Forgetting) -> bool:
    """Git stores a file, deflated, behind a header that ends with a zero."""
    inflated = _inflated(chunks)
    first = next(inflated, b"").partition(b"\0")[2]
    return first.startswith(_PACKED) or _holds(
        itertools.chain([first], inflated), encoding_of(first), forgetting
    )


def _inflated(chunks: Iterable[bytes]) -> Iterator[bytes]:
    inflater, left = zlib.decompressobj(), LARGEST_FILE
    for chunk in chunks:
        piece = inflater.decompress(chunk, CHUNK_BYTES)
        while piece:
            if (left := left - len(piece)) < 0:
                raise zlib.error("It is too large to search")
            yield piece
            piece = inflater.decompress(inflater.unconsumed_tail, CHUNK_BYTES)


def _holds(chunks: Iterable[bytes], encoding: str, forgetting: Forgetting) -> bool:
    decoder, tail = codecs.getincrementaldecoder(encoding)(errors="replace"), ""
    for chunk in chunks:
        if forgetting.matches_file(text := tail + decoder.decode(chunk)):
            return True
        tail = text[-_OVERLAP:]
    return False
