"""What a terminal asks of the gateway, besides sending messages."""

from collections.abc import Mapping
from typing import Any

from agent_core.turn import Turn
from config.plugins import Plugin
from connectors.envelope import Address
from connectors.terminal.seats import MAIN, NAME, Seat
from gateway.control import Operation
from gateway.features.contract import HostedFeature
from gateway.features.host import Host
from gateway.inbound.routing import direct_key
from gateway.sessions.approvals import question_for
from memory.db.database import Row
from memory.journal.entries import Answer, ApprovalAsked, Message, Origin
from memory.journal.listing import UNTITLED, list_conversations
from memory.journal.store import Journal
from memory.queues.backlog import pending_questions
from memory.scopes import OWNER_ID, OWNER_SCOPE

_HISTORY = 500
_CONVERSATIONS = 200
_PLACES = f"{NAME}/%"


class TerminalOperations(HostedFeature):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._db = host.db

    def operations(self) -> Mapping[str, Operation]:
        return {
            "terminal.resume": self._resume,
            "terminal.state": self._state,
            "terminal.overview": self._overview,
            "terminal.history": self._history,
            "terminal.conversations": self._conversations,
        }

    async def _resume(self, request: Mapping[str, Any]) -> None:
        """Take up this terminal's unfinished work. The main one adds that of closed ones."""
        place = request["place"]
        for row in await self._unfinished():
            if row["place"] != place and not self._inherits(place, row["place"]):
                continue
            self._host.lanes.wake(row["lane"], bool(row["urgent"]))
            if row["asking"] and request["fresh"] and not await self._undelivered(row["place"]):
                await self._ask_again(place, row["lane"])

    async def _state(self, request: Mapping[str, Any]) -> str:
        place = request["place"]
        if place == str(MAIN):
            await self._collect_stranded_replies()
        # Work turns into a reply in one commit, so in this order nothing slips between the two.
        own = [row for row in await self._unfinished() if row["place"] == place]
        if undelivered := await self._undelivered(place):
            self._host.outbox.wake(place)  # Another process may have stored it.
        if undelivered or any(not row["asking"] for row in own):
            return "working"
        return "asking" if own else "idle"

    async def _overview(self, request: Mapping[str, Any]) -> dict[str, object]:
        core, journal = self._host.core, await self._journal(request["place"])
        origin = Origin(OWNER_ID, platform=NAME, place=request["place"], model=request["model"])
        model = Turn(core, journal, origin).model
        usage = [answer.usage for answer in journal.entries(Answer)]
        spent = await core.models.ledger.of_conversation(journal.conversation)
        return {
            "model": model.name,
            "used": usage[-1].input_tokens + usage[-1].output_tokens if usage else 0,
            "window": await core.models.window(model),
            "cost": spent.dollars if spent.cost else "",
            "messages": len(journal.entries(Message)),
            "commands": self._host.connectors.menu(),
        }

    async def _history(self, _: Mapping[str, Any]) -> list[str]:
        """What was typed, newest first. It comes from the journal, so forgetting reaches it."""
        rows = await self._db.all(
            "SELECT json_extract(body, '$.text') FROM entries"
            " WHERE kind = ? AND scope = ? AND origin LIKE ?"
            " AND NOT json_extract(body, '$.origin.unattended') ORDER BY id DESC LIMIT ?",
            *(Message.kind, OWNER_SCOPE, _PLACES, _HISTORY),
        )
        return list(dict.fromkeys(row[0] for row in rows if row[0]))

    async def _conversations(self, _: Mapping[str, Any]) -> list[dict[str, object]]:
        found = await list_conversations(self._db, OWNER_SCOPE, _CONVERSATIONS, only_resumable=True)
        return [
            {"id": c.id, "active_at": c.active_at, "name": c.label() or UNTITLED} for c in found
        ]

    async def _journal(self, place: str) -> Journal:
        key = direct_key(OWNER_ID, Address.parse(place))
        journals = self._host.core.journals
        conversation = await self._db.value("SELECT conversation FROM lanes WHERE key = ?", key)
        return (
            await journals.open(conversation) if conversation else Journal(journals, 0, OWNER_SCOPE)
        )

    async def _unfinished(self) -> list[Row]:
        return await self._db.all(
            "SELECT lane, urgent, json_extract(body, '$.origin.place') AS place, 0 AS asking"
            " FROM inbox WHERE body IS NOT NULL AND place LIKE ?1 UNION"
            " SELECT lane, 0, origin, entries.kind = ?2 FROM conversations JOIN entries"
            " ON entries.id = (SELECT max(id) FROM entries WHERE conversation = conversations.id)"
            " WHERE turn_open AND lane IS NOT NULL AND origin LIKE ?1",
            *(_PLACES, ApprovalAsked.kind),
        )

    async def _undelivered(self, place: str) -> bool:
        query = "SELECT 1 FROM outbox WHERE place = ? AND state = 'waiting'"
        return bool(await self._db.value(query, place))

    async def _ask_again(self, place: str, lane: int) -> None:
        for pending in await pending_questions(self._db, OWNER_ID):
            if pending.lane == lane:
                async with self._db.write() as tx:
                    question = question_for(pending.id, pending.question)
                    await self._host.outbox.post(tx, place, question)

    async def _collect_stranded_replies(self) -> None:
        main = str(MAIN)
        for (place,) in await self._db.all(
            "SELECT DISTINCT place FROM outbox WHERE state = 'waiting' AND connector = ?", NAME
        ):
            if self._inherits(main, place):
                await self._db.run(
                    "UPDATE outbox SET place = ? WHERE place = ? AND state = 'waiting'", main, place
                )

    def _inherits(self, place: str, other: str) -> bool:
        if place != str(MAIN) or other == place:
            return False
        with Seat(self._host.config.home, Address.parse(other)).taken() as closed:
            return closed


PLUGIN = Plugin("The terminal's status line, history and unfinished work", TerminalOperations)
