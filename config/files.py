"""Reading text as people save it, and writing it so that a crash leaves the old or the new."""

import os
import tempfile
from pathlib import Path

from config.errors import KeryxError
from config.text import decode_text

TEXT_FILE_LIMIT = 1024 * 1024


def read_text(path: Path, limit: int = TEXT_FILE_LIMIT) -> str | None:
    """A hand-edited file's text, or None if there is no such file."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise KeryxError(
            f"Cannot read {path}: {error.strerror}.", fix="Check its type and permissions."
        ) from error
    if len(data) > limit:
        raise KeryxError(f"{path} is larger than {limit:,} bytes.", fix="Shorten it.")
    return decode_text(data)


def write_atomically(path: Path, data: str | bytes) -> None:
    """Replace a file in one step. Only its owner can read the new one."""
    path = path.resolve()  # A link into someone's dotfiles stays a link.
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
