"""Loads a request's images, or leaves a note in place of those that a model cannot see."""

import base64
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile

from agent_core.models.contract import Item, Request
from memory.journal.entries import Answer, StoredFile

IMAGE_BYTES = 10 * 1024 * 1024
MOST_IMAGES = 20
"""Past this, Anthropic refuses any image above 2,000 pixels, as those of older homes may be."""
# Providers refuse a request with over 100 images, or over 20 MB once they are in base64.
_MOST_NEW_IMAGES, _ALL_IMAGES_BYTES = 100, 14 * 10**6
_FORMATS = ("image/png", "image/jpeg", "image/gif", "image/webp")
_CROWDED_OUT = "newer images fill the request"

Pictures = Mapping[StoredFile, str]
"""Each image in base64, the newest last."""


def files_in(request: Request) -> Iterator[StoredFile]:
    for item in request.items:
        if not isinstance(item, Answer) and item.files:
            yield from item.files


def images_in(request: Request) -> Iterator[StoredFile]:
    return (file for file in files_in(request) if file.media_type.startswith("image/"))


def data_url(file: StoredFile, pictures: Pictures) -> str:
    return f"data:{file.media_type};base64,{pictures[file]}"


async def with_pictures(
    request: Request, *, sighted: bool, refused: Collection[str], most: int | None = None
) -> tuple[Request, Pictures]:
    """A request whose items hold only the files that are to be sent, and their content.

    `most` is the server's own limit, where it has shown one.
    """
    loaded: dict[StoredFile, str] = {}
    unseen: dict[StoredFile, str] = {}
    room = _ALL_IMAGES_BYTES
    files = dict.fromkeys(reversed([*images_in(request)]))  # The newest matter most.
    kept = _kept(request, len(files), most) if files else 0
    for place, file in enumerate(files):
        if not sighted or request.read_file is None:
            unseen[file] = "this model reads only text"
        elif file.media_type not in _FORMATS or file.blob in refused:
            unseen[file] = "the model does not take its format or size"
        elif room < 0 or place >= kept:
            unseen[file] = _CROWDED_OUT
        else:
            try:
                data = await request.read_file(file)
            except FileNotFoundError:
                unseen[file] = "it is no longer stored"
                continue
            if len(data) > IMAGE_BYTES:
                unseen[file] = "it is too large"
            elif (room := room - len(data)) < 0:
                unseen[file] = _CROWDED_OUT
            else:
                loaded[file] = base64.b64encode(data).decode()
    pictures = dict(reversed(loaded.items()))

    def shown(item: Item) -> Item:
        if isinstance(item, Answer) or not item.files:
            return item
        notes = (
            f"[The image {file.name!r} could not be seen: {unseen[file]}.]"
            for file in item.files
            if file in unseen
        )
        files = tuple(file for file in item.files if file in pictures)
        return replace(item, text="\n".join([item.text, *notes]).strip(), files=files)

    return replace(request, items=tuple(map(shown, request.items))), pictures


def _kept(request: Request, count: int, most: int | None) -> int:
    """Old images leave many at a time, since each leaving costs the cache all that follows it."""
    limit = most or MOST_IMAGES
    step = max(limit // 2, 1)
    kept = count if count <= limit else limit - (limit - count) % step
    unanswered = takewhile(lambda item: not isinstance(item, Answer), reversed(request.items))
    new = len({*images_in(replace(request, items=tuple(unanswered)))})
    return max(kept, min(new, most or _MOST_NEW_IMAGES))
