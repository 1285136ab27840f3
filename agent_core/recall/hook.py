"""Indexes what is said, and recalls what bears on each new message."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace

import structlog

from agent_core.core import Core
from agent_core.hooks import Hook
from agent_core.loop.prompt import current_epoch
from agent_core.recall.citations import cited, token_estimate
from agent_core.recall.library import Indexer, searcher_of
from agent_core.recall.settings import RecallSettings
from agent_core.recall.tool import TOOLSET, outside_the_prompt
from agent_core.tool import Toolset
from agent_core.turn import Turn
from config.plugins import Plugin
from memory.db.database import Transaction
from memory.forget.forgetting import Forgetting
from memory.journal.entries import Aside, Context, Message, Record
from memory.journal.store import Appended
from memory.notes.screening import screened
from memory.notes.store import mark_used, project_of
from memory.search import index
from memory.search.documents import delete_passages
from memory.search.finder import Hit
from memory.search.query import Query

log = structlog.get_logger()
RECALLED = "recalled"
_HITS = 10
_FILE_OR_URL = re.compile(r"\w\.[a-z]{2,4}\b|\w/\w")
_LEAN_TOKENS = 120
_EXCERPT_CHARACTERS = 500
_TIMEOUT_SECONDS = 5


class Recall(Hook):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._indexer = Indexer(core)

    async def toolsets(self, turn: Turn) -> Sequence[Toolset]:
        return (TOOLSET,)

    async def recorded(self, tx: Transaction, appended: Appended) -> None:
        await index.record(tx, appended)

    async def forget(self, tx: Transaction, forgetting: Forgetting) -> None:
        """Passages of entries and notes follow them by trigger. A document's file is left alone."""
        await delete_passages(tx, forgetting.scope, forgetting.matches)

    async def purge(self, tx: Transaction) -> None:
        await searcher_of(self._core).purge(tx)

    async def serve(self) -> None:
        await self._indexer.run()

    async def context(self, turn: Turn, message: Message) -> Sequence[Context]:
        room = self._core.config.read(RecallSettings).tokens
        room = min(room, _LEAN_TOKENS) if turn.lean else room
        query = Query.parse(message.text, turn.local_time())
        if not room or not (query.terms or query.asks_for_period):
            return ()
        characters = min(_EXCERPT_CHARACTERS, room * 2)
        recalled = []
        for hit in await self._relevant(turn, message, query):
            text = cited(hit, query, turn.local_time().tzinfo, characters)
            if (cost := token_estimate(f"[{RECALLED}] {text}")) <= room:
                room -= cost
                if hit.file:
                    now = self._core.clock.now()
                    text = await screened(self._core.db, turn.scopes.own, hit.file, text, now)
                recalled.append(Context(RECALLED, self._core.config.secrets.mask(text), (hit.ref,)))
        await self._mark_used(recalled)
        return recalled

    async def _relevant(self, turn: Turn, message: Message, query: Query) -> list[Hit]:
        directory, journal = message.origin.directory, turn.journal
        epoch = current_epoch(journal)
        bounds = replace(
            outside_the_prompt(turn),
            unasked=True,
            pinned=turn.lean or epoch is not None,  # Or the epoch that is opening will hold them.
            project=await asyncio.to_thread(project_of, directory) if directory else None,
            without=frozenset(journal.refs),
        )
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                hits = await searcher_of(self._core).search(query, bounds, _HITS)
        except TimeoutError:
            log.warning("recall skipped while the index catches up")
            return []
        known = {message.text.strip(), *journal.gather(_said)}
        # Shown how a like request was answered, a small model answers instead of looking.
        only_notes = turn.lean and _FILE_OR_URL.search(message.text)
        return [
            hit
            for hit in hits
            if hit.text not in known
            and (hit.role == "note" or not only_notes)
            and not (hit.role == "note" and epoch and hit.text in epoch.system)
        ]

    async def _mark_used(self, recalled: Sequence[Context]) -> None:
        refs = (context.refs[0].partition(":") for context in recalled)
        if used := [int(number) for kind, _, number in refs if kind == "note"]:
            async with self._core.db.write() as tx:
                await mark_used(tx, used, self._core.clock.now())


def _said(records: Sequence[Record]) -> list[str]:
    return [r.entry.text.strip() for r in records if isinstance(r.entry, Message | Aside)]


PLUGIN: Plugin[Core, Hook] = Plugin(
    "Recall, `session_search` and knowledge folders", Recall, (RecallSettings,)
)
