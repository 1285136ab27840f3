"""An image from a prompt, by OpenAI's images API or fal's."""

import base64
import json
from typing import Any

from agent_core.media.paid_api import ANSWER_BYTES, Service
from agent_core.media.settings import DrawingSettings, painter
from agent_core.media.vision import type_of
from agent_core.turn import Turn
from agent_core.web.client import parse_url, shared_client
from config.errors import KeryxError

_OPENAI_SIZES = {"square": "1024x1024", "landscape": "1536x1024", "portrait": "1024x1536"}
_FAL_SIZES = {"square": "square_hd", "landscape": "landscape_4_3", "portrait": "portrait_4_3"}


async def draw(turn: Turn, prompt: str, shape: str) -> tuple[bytes, str]:
    """The image, and the suffix for its name."""
    settings = turn.core.config.read(DrawingSettings)
    if painter(turn.core.config) == "fal":
        service = Service(turn, "fal", settings, settings.model or "fal-ai/flux/schnell")
        # With `sync_mode` the image comes in the answer, and is not left at a public address.
        body = {"prompt": prompt, "image_size": _FAL_SIZES[shape], "sync_mode": True}
        response, key = await service.post_json(f"/{service.model}", body), "images"
    else:
        service = Service(turn, "openai", settings, settings.model or "gpt-image-2.6-flare")
        body = {"model": service.model, "prompt": prompt, "size": _OPENAI_SIZES[shape]}
        response, key = await service.post_json("/images/generations", body), "data"
    try:
        answer = json.loads(response.body)
        if any(answer.get("has_nsfw_concepts") or ()):  # fal then sends a black image.
            raise KeryxError(f"{service.host} withheld the image as unsafe.")
        data = await _content(service, answer[key][0])
    except (ValueError, LookupError, TypeError, AttributeError):
        raise service.garbled() from None
    if (media_type := type_of(data)) is None:
        raise service.garbled()
    return data, media_type.removeprefix("image/").replace("jpeg", "jpg")


async def _content(service: Service, image: dict[str, Any]) -> bytes:
    if encoded := image.get("b64_json"):
        return base64.b64decode(encoded)
    if (url := image["url"]).startswith("data:"):
        return base64.b64decode(url.partition(",")[2])
    home = parse_url(service.url)
    address = parse_url(url, home)
    response = await shared_client(service.turn.core).fetch(
        str(address),
        limit=ANSWER_BYTES,
        configured=address.origin() == home.origin(),
        scope=service.turn.scopes.own,
    )
    return response.checked().body
