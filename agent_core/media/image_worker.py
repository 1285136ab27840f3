"""Makes any common image upright, small and plain enough for a model. Run by `child.run_worker`."""

import importlib
import io
import warnings

from PIL import Image, ImageOps

from agent_core.children.worker import work
from config.errors import KeryxError
from config.plugins import installed

_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF")
_SIDE = 2000
_PIXELS = 64_000_000
_PNG_BYTES = 2 * 2**20


def fit(data: bytes) -> bytes:
    formats = list(_FORMATS)
    if installed("pi_heif"):
        importlib.import_module("pi_heif").register_heif_opener()
        formats.append("HEIF")
    Image.MAX_IMAGE_PIXELS = None  # Checked below, once a JPEG has been scaled as it is decoded.
    warnings.simplefilter("ignore")
    try:
        with Image.open(io.BytesIO(data), formats=formats) as opened:
            opened.draft("RGB", (_SIDE, _SIDE))
            if opened.width * opened.height > _PIXELS:
                raise KeryxError("It has over 64 million pixels.", fix="Send a smaller copy.")
            drawn = opened.format in ("PNG", "GIF", "BMP")
            ImageOps.exif_transpose(opened, in_place=True)
            image = _flattened(opened)
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise KeryxError(
            "It is damaged, or not an image that I know.", fix="Send it as a JPEG or PNG."
        ) from error
    if drawn and len(sharp := _saved(image, "PNG")) <= _PNG_BYTES:
        return sharp
    return _saved(image, "JPEG", quality=85)


def _flattened(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Converted as it is, a scan would clip to white.
        image = image.convert("I").point(lambda value: value / 256)
    if image.mode not in ("RGB", "RGBA") or "transparency" in image.info:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((_SIDE, _SIDE))
    page = Image.new("RGB", image.size, "white")  # A new image also drops the place and camera.
    page.paste(image, mask=image if image.mode == "RGBA" else None)
    return page


def _saved(image: Image.Image, kind: str, **options: int) -> bytes:
    result = io.BytesIO()
    image.save(result, kind, **options)
    return result.getvalue()


if __name__ == "__main__":
    work({"fit": fit})
