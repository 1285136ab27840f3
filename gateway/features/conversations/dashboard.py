"""The owner's conversations: listed, searched and read."""

from datetime import datetime
from typing import Any

from agent_core.core import Core
from agent_core.recall.library import searcher_of
from config.errors import KeryxError
from gateway.features.conversations.prose import prose
from gateway.features.pages import Action, Asked
from memory.scopes import OWNER_SCOPE, Scopes
from memory.search.query import Bounds, Query
from memory.search.searcher import Searcher
from memory.transcripts.files import exported_lines

_PAGE = 50
_LINES = 200


def actions(core: Core) -> dict[str, Action]:
    return History(core, core.shared(searcher_of)).actions()


class History:
    def __init__(self, core: Core, searcher: Searcher) -> None:
        self._db, self._searcher = core.db, searcher

    def actions(self) -> dict[str, Action]:
        return {"conversations": self._list, "search": self._search, "conversation": self._show}

    async def _list(self, asked: Asked) -> object:
        rows = await self._db.all(
            "SELECT id, kind, active_at AS at, coalesce(title, (SELECT substr(body ->> 'text', 1,"
            " 140) FROM entries WHERE conversation = c.id AND kind = 'message' ORDER BY id)) AS"
            " name FROM conversations c WHERE scope = ? AND name IS NOT NULL"
            " ORDER BY active_at DESC LIMIT ? OFFSET ?",
            *(OWNER_SCOPE, _PAGE + 1, int(asked.get("page") or 0) * _PAGE),
        )
        return {"items": list(map(dict, rows[:_PAGE])), "more": len(rows) > _PAGE}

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
        row = await self._db.one(
            "SELECT id, title FROM conversations WHERE scope = ? AND id ="
            " coalesce(?, (SELECT conversation FROM entries WHERE id = ?))",
            *(OWNER_SCOPE, asked.get("id"), asked.get("entry")),
        )
        if row is None:
            raise KeryxError("You have no such conversation.")
        lines = await exported_lines(self._db, row["id"])
        wanted = await self._db.value(
            "SELECT coalesce((SELECT source_id FROM imported_entries WHERE entry = ?1), ?1 || '')",
            asked.get("entry"),
        )
        found = next((n for n, line in enumerate(lines) if line["id"] == wanted), 0)
        page = int(asked.get("page") or found // _LINES)
        shown = lines[page * _LINES : (page + 1) * _LINES]
        return {
            **dict(row),
            "page": page,
            "more": len(lines) > (page + 1) * _LINES,
            "lines": [shaped(line) | {"found": line["id"] == wanted} for line in shown],
        }


def shaped(line: dict[str, Any]) -> dict[str, Any]:
    return line | {"prose": prose(line["text"])} if line["role"] == "assistant" else line
