"""The owner's conversations: listed, searched and read."""

from datetime import datetime
from typing import Any

from agent_core.core import Core
from agent_core.recall.library import searcher_of
from config.errors import KeryxError
from gateway.features.conversations.prose import prose
from gateway.features.pages import Action, Asked
from memory.db.database import Reader
from memory.journal.listing import (
    UNTITLED,
    conversation_of_entry,
    exported_id,
    find_conversation,
    list_conversations,
)
from memory.scopes import OWNER_SCOPE, Scopes
from memory.search.query import Bounds, Query
from memory.search.searcher import Searcher
from memory.transcripts.files import exported_lines

_PAGE = 50
_LINES = 200


def actions(core: Core) -> dict[str, Action]:
    return ConversationsPage(core.db, searcher_of(core)).actions()


class ConversationsPage:
    def __init__(self, db: Reader, searcher: Searcher) -> None:
        self._db, self._searcher = db, searcher

    def actions(self) -> dict[str, Action]:
        return {"conversations": self._list, "search": self._search, "conversation": self._show}

    async def _list(self, asked: Asked) -> object:
        offset = int(asked.get("page") or 0) * _PAGE
        found = await list_conversations(self._db, OWNER_SCOPE, _PAGE + 1, offset=offset)
        items = [
            {"id": c.id, "kind": c.kind, "at": c.active_at, "name": c.label(140) or UNTITLED}
            for c in found[:_PAGE]
        ]
        return {"items": items, "more": len(found) > _PAGE}

    async def _search(self, asked: Asked) -> object:
        await self._searcher.catch_up()
        query = Query.parse(str(asked["query"]), datetime.now().astimezone())
        hits = await self._searcher.search(query, Bounds(Scopes(OWNER_SCOPE).readable), _PAGE)
        return [
            {"ref": hit.ref, "text": hit.text, "at": hit.at, "role": hit.role, "file": hit.file}
            for hit in hits
        ]

    async def _show(self, asked: Asked) -> object:
        """By its id, or by one of its entries, which is then on the page that is shown."""
        entry = asked.get("entry")
        if asked.get("id") is None and entry is not None:
            conversation = await conversation_of_entry(self._db, OWNER_SCOPE, entry)
        else:
            conversation = await find_conversation(self._db, OWNER_SCOPE, str(asked.get("id")))
        if conversation is None:
            raise KeryxError("You have no such conversation.")
        lines = await exported_lines(self._db, conversation.id)
        wanted = None if entry is None else await exported_id(self._db, entry)
        found = next((n for n, line in enumerate(lines) if line["id"] == wanted), 0)
        page = int(asked.get("page") or found // _LINES)
        shown = lines[page * _LINES : (page + 1) * _LINES]
        return {
            "id": conversation.id,
            "title": conversation.title,
            "page": page,
            "more": len(lines) > (page + 1) * _LINES,
            "lines": [with_prose(line) | {"found": line["id"] == wanted} for line in shown],
        }


def with_prose(line: dict[str, Any]) -> dict[str, Any]:
    return line | {"prose": prose(line["text"])} if line["role"] == "assistant" else line
