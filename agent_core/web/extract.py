"""The text at an address, whether it is a page or a document."""

import asyncio
import mimetypes
from email.message import Message

from yarl import URL

from agent_core.documents.document import CHARACTERS, SEPARATED_SUFFIXES, is_packed, suffix_of
from agent_core.documents.encodings import needs_detection
from agent_core.documents.receiving import receive
from agent_core.sandboxes.file import LARGEST_FILE
from agent_core.sandboxes.text import is_binary
from agent_core.turn import Turn
from agent_core.web.client import Response, WebClient
from agent_core.web.guard import WebError

_PAGE_BYTES = 10 * 2**20


async def extract(turn: Turn, url: str, whole: bool, asked: set[str] | None = None) -> str:
    client = turn.core.shared(WebClient)
    response = (
        await client.fetch(url, limit=LARGEST_FILE, scope=turn.scopes.own, asked=asked)
    ).checked()
    moved = f"[It is now at {response.url}]\n" if URL(response.url) != URL(url) else ""
    name, data = _name_of(response), response.body
    if await asyncio.to_thread(_is_document, response, name):
        return moved + (await receive(turn, name, data)).text
    if "html" not in response.media_type:
        text = response.text
    elif len(data) > _PAGE_BYTES:
        raise WebError(f"The page is larger than {_PAGE_BYTES // 2**20} MB.")
    else:
        text = await turn.core.children.call(
            "documents.pages:read_page",
            data,
            url=response.url,
            charset=response.charset,
            whole=whole,
        )
        if len(text) < 200 and b"<script" in data:
            text += "\n[It shows little without JavaScript. The browser may see more.]"
    cut = (
        f"\n[Only its first {CHARACTERS:,} characters were read.]" if len(text) > CHARACTERS else ""
    )
    return moved + (text[:CHARACTERS].strip() or "[It holds no text.]") + cut


def _is_document(response: Response, name: str) -> bool:
    data = response.body
    if is_packed("", data) or is_binary(data) or suffix_of(name) in SEPARATED_SUFFIXES:
        return True
    return "html" not in response.media_type and not response.charset and needs_detection(data)


def _name_of(response: Response) -> str:
    headers = Message()
    headers["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    name = headers.get_filename() or URL(response.url).name or "download"
    suffix = mimetypes.guess_extension(response.media_type) or ".bin"
    return name if suffix in (".bin", ".txt", suffix_of(name)) else name + suffix
