"""Files on the server's upload service (XEP-0363). slixmpp's own upload would ignore a proxy."""

from typing import Any

from yarl import URL

from connectors.contract import File, RetryLater, Undeliverable
from connectors.files import bytes_of
from connectors.network import new_session, reaching
from connectors.xmpp.session import ANSWER_SECONDS, Session


async def upload(session: Session, file: File) -> str:
    data = await bytes_of(file)
    slot = await _slot(session, file.name, len(data), file.media_type)
    headers = {header["name"]: header["value"] for header in slot["put"]["headers"]}
    with reaching("The XMPP server"):
        async with (
            new_session({"Content-Type": file.media_type}) as http,
            http.put(slot["put"]["url"], data=data, headers=headers) as response,
        ):
            if response.status == 429 or response.status >= 500:
                raise RetryLater(f"The upload service is unavailable (HTTP {response.status}).")
            if response.status >= 300:
                raise Undeliverable(f"The XMPP server takes no such file (HTTP {response.status}).")
    return str(slot["get"]["url"])


async def origin_of_uploads(session: Session) -> URL:
    """Only a slot tells where the service keeps files. One that is not used expires."""
    slot = await _slot(session, "empty.txt", 1, "text/plain")
    return URL(slot["get"]["url"]).origin()


async def _slot(session: Session, name: str, size: int, media_type: str) -> Any:
    plugin = session.plugins["xep_0363"]
    with session.asking():
        service = await plugin.find_upload_service(timeout=ANSWER_SECONDS)
        if service is None:
            raise Undeliverable("The XMPP server has no upload service.")
        answer = await plugin.request_slot(
            service["from"], name, size, media_type, timeout=ANSWER_SECONDS
        )
    return answer["http_upload_slot"]
