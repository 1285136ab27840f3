"""Puts what was received or made in the workspace, where the agent's tools can reach it."""

import hashlib
import re
from pathlib import PurePosixPath

from agent_core.confinement.marks import RECEIVED
from agent_core.sandboxes.backends import LOCAL, Backends, Key
from agent_core.sandboxes.host_files import HostFiles
from agent_core.turn import Turn
from config.errors import KeryxError
from memory.scopes import Role


async def keep_received(turn: Turn, name: str, data: bytes) -> str | None:
    """Its path. None for a guest, who has no workspace."""
    return None if turn.role is Role.GUEST else await keep(turn, RECEIVED, name, data)


async def keep(turn: Turn, folder: str, name: str, data: bytes) -> str:
    """The content is part of the name, so no file replaces another."""
    plain = PurePosixPath(re.sub(r"[^\w.-]+", "_", name).strip("._-") or "file")
    name = f"{plain.stem[:50]}-{hashlib.sha256(data).hexdigest()[:8]}{plain.suffix[:10]}"
    # Commands in a sandbox can leave links in a workspace, which must not be followed.
    files = HostFiles(turn.core.shared(Backends).site(Key(LOCAL, turn.scopes.own)), confined=True)
    try:
        path = (await files.resolve(f"{folder}/{name}", "")).path
        await files.write(path, data)
    except OSError as error:
        raise KeryxError(f"It cannot be stored: {error.strerror or error}") from error
    return path
