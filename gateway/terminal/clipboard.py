"""Images on the clipboard, which a terminal cannot paste by itself."""

import asyncio
import shutil
import subprocess

from config.errors import KeryxError
from gateway.terminal.uploads import FILE_BYTES, Upload

_PNG = b"\x89PNG"
_READERS = (
    ("wl-paste", "--type", "image/png"),
    ("xclip", "-selection", "clipboard", "-target", "image/png", "-out"),
    ("pngpaste", "-"),
)


async def clipboard_image() -> Upload:
    if not (readers := [reader for reader in _READERS if shutil.which(reader[0])]):
        raise KeryxError(
            "Pasting an image needs wl-paste, xclip or pngpaste.",
            fix="Install one, or save the image and /attach it.",
        )
    for reader in readers:
        if (data := await asyncio.to_thread(_output_of, reader)).startswith(_PNG):
            if len(data) > FILE_BYTES:
                raise KeryxError(f"The image is over {FILE_BYTES:,} bytes.", fix="Crop it.")
            return Upload("clipboard.png", data)
    raise KeryxError("There is no image on the clipboard.")


def _output_of(command: tuple[str, ...]) -> bytes:
    try:
        return subprocess.run(command, input=b"", capture_output=True, timeout=5).stdout
    except subprocess.TimeoutExpired:
        raise KeryxError(f"{command[0]} did not answer.", fix="Use /attach instead.") from None
