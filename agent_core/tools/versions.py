"""Which version of a file the model has seen, so that it replaces none unseen."""

import hashlib

from agent_core.sandboxes.file import File
from agent_core.tool import ToolError

SEEN = "seen:"


def seen(file: File, data: bytes) -> str:
    """A ref. It holds neither the path nor the text, so /forget need not reach it."""
    return f"{_prefix(file)}{hashlib.sha256(data).hexdigest()[:16]}"


def require_seen(file: File, data: bytes) -> None:
    refs = file.turn.journal.refs
    if not data or seen(file, data) in refs:
        return
    if any(ref.startswith(_prefix(file)) for ref in refs):
        raise ToolError(f"{file.path} has changed since you read it. Read it again first.")
    raise ToolError(f"{file.path} exists. Read it with read_file before you replace it.")


def _prefix(file: File) -> str:
    return f"{SEEN}{hashlib.sha256(file.address.encode(errors='replace')).hexdigest()[:12]}@"
