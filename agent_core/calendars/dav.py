"""As much CalDAV and CardDAV as the tools need, over the client that all web tools share."""

import asyncio
import base64
import hashlib
import uuid
from dataclasses import dataclass
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from yarl import URL

from agent_core.calendars.settings import DavSettings
from agent_core.core import Core
from agent_core.tool import ToolError
from agent_core.web.client import Response, WebClient
from agent_core.web.guard import WebError
from config.errors import SetupError

_ANSWER_BYTES = 50 * 2**20
_CARD_FIELDS = ("VERSION", "FN", "N", "NICKNAME", "EMAIL", "TEL", "ORG", "ADR", "BDAY", "NOTE")


@dataclass(frozen=True)
class Kind:
    service: str
    collection: str
    component: str
    data: str
    suffix: str
    media_type: str


EVENTS = Kind("caldav", "calendar", "VEVENT", "calendar-data", "ics", "text/calendar")
TASKS = Kind("caldav", "calendar", "VTODO", "calendar-data", "ics", "text/calendar")
CARDS = Kind("carddav", "addressbook", "", "address-data", "vcf", "text/vcard")


@dataclass(frozen=True)
class Collection:
    name: str
    url: URL


@dataclass(frozen=True)
class Item:
    url: URL
    text: str
    etag: str | None


@dataclass(frozen=True)
class Listing:
    items: list[dict[str, str]]
    """The `id`, `source` and `text` of each."""
    remarks: list[str]


def id_of(url: URL) -> str:
    """Short enough for a model to copy, and no way for it to name a path."""
    return hashlib.sha256(url.path.encode()).hexdigest()[:8]


class Dav:
    def __init__(self, core: Core, settings: DavSettings, kind: Kind) -> None:
        if not settings.url:
            raise ToolError(f"That needs a server, and {settings.variable('url')} is not set.")
        self._client, self._settings, self._kind = core.shared(WebClient), settings, kind
        self._root = URL(settings.url).with_user(None)

    async def collections(self, name: str = "") -> list[Collection]:
        """All of them, or the one of that name."""
        found = await self._discover()
        named = [one for one in found if name.lower() in ("", one.name.lower())]
        if name and not named:
            raise ToolError(f"There is no {name!r}. There are: {_names(found)}.")
        return named

    async def listing(self, name: str, period: str = "") -> Listing:
        """`period` is a time-range element."""
        if self._kind is CARDS:  # With no photos, where the server can leave them out.
            fields = "".join(f'<x:prop name="{field}"/>' for field in _CARD_FIELDS)
            wanted = f"<x:address-data>{fields}</x:address-data>"
            where = '<x:prop-filter name="FN"/>'
        else:
            wanted = "<x:calendar-data/>"
            inner = f'<x:comp-filter name="{self._kind.component}">{period}</x:comp-filter>'
            where = f'<x:comp-filter name="VCALENDAR">{inner}</x:comp-filter>'
        body = f"<prop><getetag/>{wanted}</prop><x:filter>{where}</x:filter>"
        query = f"x:{self._kind.collection}-query"
        found = Listing([], [])
        for collection in await self.collections(name):
            for url, facts in await self._ask("REPORT", collection.url, query, body, "1"):
                if text := facts.findtext(f".//{{*}}{self._kind.data}"):
                    found.items.append({"id": id_of(url), "source": collection.name, "text": text})
                elif " 507" in facts.findtext("{DAV:}status", ""):
                    found.remarks.append(f"[The server sent only a part of {collection.name}.]")
        return found

    async def get(self, id: str) -> Item:
        for collection in await self.collections():
            for url, _ in await self._properties(collection.url, "<getetag/>", "1"):
                if id_of(url) == id and url.name:
                    response = (await self._request("GET", url)).checked()
                    return Item(url, response.text, response.headers.get("ETag"))
        raise ToolError("Nothing that can be changed has that `id`. Take one from a listing.")

    async def add(self, name: str, text: str) -> str:
        found = await self.collections(name)
        usual = [one for one in found if one.name.lower() == self._settings.default.lower()]
        if len(found := usual or found) != 1:
            raise ToolError(f"Name where it goes. There are: {_names(found)}.")
        url = found[0].url / f"{uuid.uuid4()}.{self._kind.suffix}"
        await self._write("PUT", url, text, {"If-None-Match": "*"})
        return id_of(url)

    async def replace(self, item: Item, text: str | None) -> None:
        """With no text, delete it. A change that someone made meanwhile is never overwritten."""
        unchanged = {"If-Match": item.etag.removeprefix("W/")} if item.etag else {}
        await self._write("PUT" if text else "DELETE", item.url, text or "", unchanged)

    async def _write(self, method: str, url: URL, text: str, headers: dict[str, str]) -> None:
        headers["Content-Type"] = f"{self._kind.media_type}; charset=utf-8"
        response = await self._request(method, url, text, headers)
        if response.status == 412:
            raise WebError("Someone changed it just now.", fix="List it again, and retry.")
        if response.status == 403:
            raise WebError("The server does not allow that change.", fix="It may be read-only.")
        response.checked()

    async def _discover(self) -> list[Collection]:
        home_set = f"{self._kind.collection}-home-set"
        for start in (self._root, self._root.with_path(f"/.well-known/{self._kind.service}")):
            if found := await self._collections_at(start, "0"):
                return found
            for principal in await self._links(start, "current-user-principal", ""):
                homes = await self._links(principal, home_set, "x:")
                return [one for home in homes for one in await self._collections_at(home, "1")]
        raise SetupError(
            f"{self._root.host} offers no {self._kind.collection} at that address.",
            fix=f"Check {self._settings.variable('url')}.",
        )

    async def _links(self, url: URL, name: str, prefix: str) -> list[URL]:
        return [
            at.join(URL(href.text.strip(), encoded=True))
            for at, facts in await self._properties(url, f"<{prefix}{name}/>", "0")
            for href in facts.iterfind(f".//{{*}}{name}/{{DAV:}}href")
            if href.text
        ]

    async def _collections_at(self, url: URL, depth: str) -> list[Collection]:
        wanted = "<resourcetype/><displayname/><x:supported-calendar-component-set/>"
        return [
            Collection(facts.findtext(".//{DAV:}displayname") or _last_part(at), at)
            for at, facts in await self._properties(url, wanted, depth)
            if facts.find(f".//{{DAV:}}resourcetype/{{*}}{self._kind.collection}") is not None
            for takes in [{comp.get("name") for comp in facts.iterfind(".//{*}comp")}]
            if not takes or self._kind.component in takes
        ]

    async def _properties(self, url: URL, wanted: str, depth: str) -> list[tuple[URL, Element]]:
        return await self._ask("PROPFIND", url, "propfind", f"<prop>{wanted}</prop>", depth)

    async def _ask(
        self, method: str, url: URL, root: str, body: str, depth: str
    ) -> list[tuple[URL, Element]]:
        spaces = f'xmlns="DAV:" xmlns:x="urn:ietf:params:xml:ns:{self._kind.service}"'
        xml = f'<?xml version="1.0" encoding="utf-8"?><{root} {spaces}>{body}</{root}>'
        headers = {"Depth": depth, "Content-Type": "application/xml; charset=utf-8"}
        response = await self._request(method, url, xml, headers)
        if (
            (method, depth) == ("PROPFIND", "0")
            and response.status < 500
            and response.status != 207
        ):
            return []  # A guess at where to start.
        try:
            tree = await asyncio.to_thread(ElementTree.fromstring, response.checked().body)
        except ElementTree.ParseError as error:
            raise WebError(f"{url.host} sent malformed XML: {error}.") from None
        base = URL(response.url)
        return [
            (base.join(URL((facts.findtext("{DAV:}href") or "").strip(), encoded=True)), facts)
            for facts in tree.iterfind("{DAV:}response")
        ]

    async def _request(
        self, method: str, url: URL, body: str = "", headers: dict[str, str] | None = None
    ) -> Response:
        settings = self._settings
        login = f"{settings.username}:{settings.password.get_secret_value()}".encode()
        for _ in range(3):
            response = await self._client.fetch(
                str(self._trusted(url)),
                method=method,
                headers={"Authorization": f"Basic {base64.b64encode(login).decode()}"}
                | (headers or {}),
                body=body.encode() or None,
                limit=_ANSWER_BYTES,
                leave_host=False,
                configured=True,
            )
            if response.status // 100 != 3 or "Location" not in response.headers:
                break
            url = URL(response.url).join(URL(response.headers["Location"]))
        if response.status == 401:
            raise SetupError(
                f"{url.host} refused the login of {settings.username}.",
                fix=f"Check {settings.variable('password')}. Most providers want an app password.",
            )
        return response

    def _trusted(self, url: URL) -> URL:
        """The password goes along. iCloud keeps a person's data on a host beside its own."""
        root = self._root
        at_icloud = all(str(one.host).endswith(".icloud.com") for one in (root, url))
        if not (url.host == root.host or at_icloud) or url.scheme not in (root.scheme, "https"):
            raise SetupError(
                f"The server points to {url.origin()}, where I will not send the password.",
                fix=f"If that is right, set {self._settings.variable('url')} to it.",
            )
        return url


def _last_part(url: URL) -> str:
    return unquote(url.raw_path.rstrip("/").rpartition("/")[2])


def _names(collections: list[Collection]) -> str:
    return ", ".join(one.name for one in collections) or "none"
