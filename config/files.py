"""Reading text as people save it, and writing it so that a crash leaves the old or the new."""

import codecs
import os
import tempfile
from pathlib import Path

from config.errors import KeryxError

TEXT_FILE_LIMIT = 1024 * 1024

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(data: bytes) -> str:
    """The encoding that a byte-order mark names, else UTF-8, else Windows-1252."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def decode_text(data: bytes, encoding: str = "") -> str:
    """Text with no byte-order mark and with `\\n` for every line end."""
    text = data.decode(encoding or encoding_of(data), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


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


def well_formed(text: str) -> str:
    """Text that can be stored: halves of a surrogate pair are joined, and lone ones replaced."""
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )


def printable(text: str) -> str:
    """Text that cannot drive the terminal."""
    return "".join(
        c if c in "\n\t" or (c >= " " and not "\x7f" <= c <= "\x9f") else "\ufffd" for c in text
    )
