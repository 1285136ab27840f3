"""/forget, and the retention period."""

import asyncio
import secrets
from dataclasses import dataclass

from agent_core.notes.settings import MemorySettings
from agent_core.turn import Turn
from config.errors import KeryxError
from config.plugins import Plugin, lazy
from config.translation import _, join
from connectors.contract import Button, Kind
from connectors.markdown import escape_markdown
from gateway.features.backups.schedule import scrub_backups
from gateway.features.commands import Invocation, command
from gateway.features.contract import HostedFeature
from gateway.features.host import Host
from gateway.forgetting.plan import Erasure
from gateway.forgetting.retention import expire
from gateway.forgetting.service import OUT_OF_REACH, forget, outcome, plan, preview, tombstone_of
from gateway.forgetting.wipe import SCRUB_OWED, finish_wipe, unfinished_deletions
from gateway.outbound.outbox import Reply
from memory.db.cursors import read_cursor, save_cursor
from memory.forget.tombstones import Tombstones
from memory.scopes import Role

_DAY = 24 * 3600
_ANSWER_SECONDS = 600
_SCRUB_WAIT_SECONDS = 20
_NOT_WAITING = _("That question has been answered, or has lapsed.")
_EXPIRED = "retention_ran_at"
_CONFIRMED = "forget_confirmed:"
"""By lane: the last yes, and the tombstone that it was to leave."""
_finish_deletions = lazy("gateway.features.backups.forget_again:finish_deletions")


@dataclass(frozen=True)
class _Asked:
    what: str
    token: str
    until: float


class Forget(HostedFeature):
    serves_with = (MemorySettings,)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.commands = (command("forget")(self._forget),)
        self._asked: dict[tuple[int, int | None], _Asked] = {}
        """By lane and person. It is never stored, being one more copy of the text."""
        self._scrubs: set[asyncio.Task[bool]] = set()
        self._finishing = asyncio.Lock()

    async def _forget(self, call: Invocation) -> Reply | str:
        """Erase a note by its id, or any words, from everything that I hold"""
        turn, core = call.turn, self._host.core
        if turn.role is Role.GUEST and not turn.direct:
            raise KeryxError(_("A guest cannot erase a room's memory."))
        key = (call.lane.id, turn.origin.person)
        answer, asked = call.argument.lower(), self._asked.get(key)
        if answer == "yes" and await self._was_carried_out(call):
            done = _("{sentence}.").format(sentence=_("Forgotten")) + " " + OUT_OF_REACH
            return await self._after_scrub([done])
        if asked and core.clock.now() > asked.until:
            asked = None
        state = _("A later question is waiting.") if asked else _NOT_WAITING
        call.check_shown(asked.token if asked else "", state)
        if answer == "no":
            self._asked.pop(key, None)
            return _("Nothing was forgotten.")
        if answer == "yes":
            if not asked:
                return _("That question has lapsed, and nothing was forgotten. Send /forget again.")
            del self._asked[key]
            return await self._carry_out(call, asked.what)
        planned = await _plan(turn, call.argument)
        asked = _Asked(call.argument, secrets.token_hex(3), core.clock.now() + _ANSWER_SECONDS)
        self._asked[key] = asked
        lines = ["- " + escape_markdown(line) for line in preview(planned)]
        opening = (_("No note or message has those words.") + " ") if planned.empty else ""
        closing = OUT_OF_REACH + " " + _("Go ahead with /forget yes.")
        return Reply(
            join("\n", [opening + _("This would go for good:"), *lines, "", closing]),
            Kind.QUESTION,
            (Button(_("Forget"), "/forget yes"), Button(_("Keep"), "/forget no")),
            revision=asked.token,
        )

    async def _was_carried_out(self, call: Invocation) -> bool:
        """After a kill, the same yes comes again. If its forget had begun, that is finished."""
        confirmed = await read_cursor(self._host.db, f"{_CONFIRMED}{call.lane.id}") or ""
        item, _space, tombstone = confirmed.partition(" ")
        if item != str(call.item.id):
            return False
        await self._finish()
        saved = await asyncio.to_thread(Tombstones(self._host.config.home).all)
        return any(each.id == tombstone for each in saved)

    async def _finish(self) -> None:
        async with self._finishing:
            if await unfinished_deletions(self._host.db):
                await _finish_deletions(self._host.core)
            await finish_wipe(self._host.core)

    async def _carry_out(self, call: Invocation, what: str) -> str:
        tombstone = tombstone_of(planned := await _plan(call.turn, what))
        async with self._host.db.write() as tx:
            await save_cursor(tx, f"{_CONFIRMED}{call.lane.id}", f"{call.item.id} {tombstone.id}")
        left = await forget(call.turn.core, planned, tombstone)
        lines = [outcome(planned)]
        if left:
            names = ", ".join(escape_markdown(path.name) for path in left[:10])
            lines.append(_("These files still hold it: {names}").format(names=names))
        return await self._after_scrub(lines)

    async def _after_scrub(self, lines: list[str]) -> str:
        # A large home takes minutes, and the chat must not wait for that.
        await asyncio.wait([scrub := self._start_scrub()], timeout=_SCRUB_WAIT_SECONDS)
        if not scrub.done():
            lines.append(
                _("I am still taking it out of the backups. The owner hears if that fails.")
            )
        elif not scrub.result():
            lines.append(_("A backup may still hold it. The owner is told why."))
        return join("\n", lines)

    def _start_scrub(self) -> asyncio.Task[bool]:
        self._scrubs.add(scrub := asyncio.create_task(self._scrub_backups()))
        scrub.add_done_callback(self._scrubs.discard)
        return scrub

    async def _scrub_backups(self) -> bool:
        if error := await scrub_backups(self._host.core):
            async with self._host.db.write() as tx:
                await self._host.outbox.tell_owner(tx, Reply(escape_markdown(error), Kind.FAILURE))
        return not error

    async def next_work(self) -> float | None:
        return self._host.clock.now() - 1 if self._scrubs else None

    async def serve(self) -> None:
        try:
            await self._finish()
            if self._host.is_daemon and await read_cursor(self._host.db, SCRUB_OWED):
                self._start_scrub()
            await self._expire_daily()
            await asyncio.Future()
        except asyncio.CancelledError:
            for scrub in self._scrubs:
                scrub.cancel()
            await asyncio.gather(*self._scrubs, return_exceptions=True)
            raise

    async def _expire_daily(self) -> None:
        core = self._host.core
        while days := core.config.read(MemorySettings).retention_days:
            last = float(await read_cursor(core.db, _EXPIRED) or 0)
            await core.clock.sleep(max(0, min(last + _DAY - core.clock.now(), _DAY)))
            await expire(core, (now := core.clock.now()) - days * _DAY)
            async with core.db.write() as tx:
                await save_cursor(tx, _EXPIRED, str(now))


async def _plan(turn: Turn, what: str) -> Erasure:
    shared = turn.role is Role.OWNER and turn.direct
    return await plan(turn.core, turn.scopes.own, what, shared=shared)


PLUGIN = Plugin("/forget, and the retention period", Forget, (MemorySettings,))
