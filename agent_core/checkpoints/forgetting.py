"""Takes what is to be forgotten out of a scope's checkpoints."""

import codecs
import functools
import math
import mimetypes
import time

from agent_core.checkpoints.recorder import Recorder
from agent_core.checkpoints.states import State, lineage
from agent_core.checkpoints.store import UNSURE, Store
from config.files import encoding_of
from memory.forgetting import Forgetting

_SECONDS = 10  # Messages wait meanwhile, so what is left unsearched by then goes too.
_OVERLAP = 10_000
_WORDLESS = ("image/", "audio/", "video/", "font/")
_PACKED = (b"PK", b"%PDF", b"\x1f\x8b", b"\xd0\xcf", b"(\xb5/\xfd", b"BZh", b"\xfd7zXZ", b"7z\xbc")
"""How the documents and archives start whose words a search of their bytes would not find."""


def forget_copies(recorder: Recorder, forgetting: Forgetting) -> None:
    store, deadline = recorder.store, time.monotonic() + _SECONDS

    @functools.cache
    def holds_it(content: bytes) -> bool:
        return time.monotonic() > deadline or _may_hold(store, content, forgetting)

    def cleaned(path: str, state: State | None) -> State | None:
        if state is None or not state.content:
            return state
        if state.is_link:
            found = forgetting.matches(state.content.decode(errors="replace"))
        else:
            kind = mimetypes.guess_type(path)[0] or ""
            wordless = kind.startswith(_WORDLESS) and not kind.endswith("xml")
            found = not wordless and ("/.git/objects/" in path or holds_it(state.content))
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
                store.set_states(row, cleaned(path, change.before), cleaned(path, change.after))
    store.drop_missed(filter(forgetting.matches, store.missed(numbers)))
    # The copies of unchanged files are taken again when they are next needed.
    for path in store.files_seen_before(math.inf):
        state = cleaned(path, store.last_seen(path)) if recorder.watched(path) else None
        store.see(path, state, UNSURE, recorder.now)
    store.sweep()


def _may_hold(store: Store, content: bytes, forgetting: Forgetting) -> bool:
    decoder, tail = None, ""
    try:
        for chunk in store.read(content):
            if decoder is None:
                if chunk.startswith(_PACKED):
                    return True
                decoder = codecs.getincrementaldecoder(encoding_of(chunk))(errors="replace")
            if forgetting.matches(text := tail + decoder.decode(chunk)):
                return True
            tail = text[-_OVERLAP:]
    except OSError:
        return True
    return False
