"""`delegate_task`, and where subagents join a turn."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field, model_validator

from agent_core.policy import Effect, Reach
from agent_core.tool import Output, ToolError, Toolset, tool
from agent_core.turn import Turn
from config.plugins import Plugin, lazy
from gateway.features.contract import HostedFeature
from gateway.features.host import Host
from gateway.features.subagents.settings import SubagentSettings
from gateway.features.subagents.store import Subagent, find_subagent, working_for
from memory.db.database import Transaction
from memory.journal.entries import TurnEnded
from memory.journal.store import Appended
from memory.scopes import Role

if TYPE_CHECKING:
    from gateway.features.subagents.service import Crew

MOST_TASKS = 20
GOAL_CHARACTERS = 50_000
_SUMMARY = "Delegate tasks to subagents, in parallel or in the background"


class Task(BaseModel):
    model_config = {"defer_build": True}

    goal: str
    context: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_goal(cls, given: object) -> object:
        return {"goal": given} if isinstance(given, str) else given


class Subagents(HostedFeature):
    def __init__(self, host: Host) -> None:
        super().__init__(host)

        # A read: it does nothing itself, and each call of a subagent passes the policy.
        @tool(Effect.READ, Reach.CONVERSATION)
        async def delegate_task(
            turn: Turn,
            goal: str = "",
            tasks: Annotated[Sequence[Task], Field(max_length=MOST_TASKS)] = (),
            context: str = "",
            background: bool = False,
        ) -> Output:
            """Give one `goal`, or several `tasks`, to subagents that work in parallel with your
            tools. They see none of this conversation: put what they need in `context`. You get
            their final reports; with `background`, in a later message.
            """
            given = [Task(goal=goal), *tasks] if goal or not tasks else tasks
            return await self._delegate(turn, given, context, background=background)

        self._toolset = Toolset("delegation", _SUMMARY, [delegate_task], role=Role.MEMBER)

    @cached_property
    def _crew(self) -> Crew:
        crew: Crew = lazy("gateway.features.subagents.service:Crew")(self._host)
        return crew

    async def toolsets(self, turn: Turn) -> Sequence[Toolset]:
        subagent = await self._subagent(turn)
        deepest = subagent and subagent.depth >= turn.core.config.read(SubagentSettings).depth
        return () if deepest else (self._toolset,)

    async def before_model(self, turn: Turn) -> None:
        if subagent := await self._subagent(turn):
            await self._crew.admit(turn, subagent)

    async def recorded(self, tx: Transaction, appended: Appended) -> None:
        journal = appended.journal
        ends = isinstance(appended.record.entry, TurnEnded) and appended.origin.unattended
        if ends and (subagent := await find_subagent(tx, journal.conversation)):
            await self._crew.ended(tx, subagent, journal.taint)

    async def stop(self, turn: Turn, lane: int) -> bool:
        db = self._host.db
        rows = await db.all("SELECT id FROM conversations WHERE lane = ?", lane)
        parents = {row["id"] for row in rows}
        theirs = [
            subagent
            for subagent in await working_for(db)
            if subagent.parent in parents
            and (subagent.person == turn.origin.person or turn.role is Role.OWNER)
        ]
        if theirs:
            await self._crew.stop(theirs)
        return bool(theirs)

    async def serve(self) -> None:
        """A terminal with no daemon takes up the background work that an earlier one left."""
        host = self._host
        for row in await host.db.all(
            "SELECT lane, json_extract(report_to, '$.platform') AS platform FROM subagents"
            " WHERE state = 'working' AND report_to IS NOT NULL"
        ):
            if not host.is_daemon and host.connectors.get(row["platform"]):
                host.lanes.wake(row["lane"])

    async def _delegate(
        self, turn: Turn, tasks: Sequence[Task], context: str, *, background: bool
    ) -> Output:
        if not all(task.goal.strip() for task in tasks):
            raise ToolError("Give a `goal`, or `tasks` that each have one.")
        goals = ["\n\n".join(filter(None, (t.goal, t.context, context))) for t in tasks]
        if max(map(len, goals)) > GOAL_CHARACTERS:
            raise ToolError(
                f"A task and its context may have {GOAL_CHARACTERS:,} characters. Name a file."
            )
        # An unattended turn has nobody to report to later, and must not keep itself going.
        background = background and bool(turn.origin.place) and not turn.origin.unattended
        batch = await self._crew.start(turn, goals, background=background)
        if background:
            return Output("Started. The reports will come in a later message: do not wait.")
        return await self._crew.collect(turn, batch)

    async def _subagent(self, turn: Turn) -> Subagent | None:
        if not turn.origin.unattended:
            return None
        return await find_subagent(turn.core.db, turn.journal.conversation)


PLUGIN = Plugin(_SUMMARY, Subagents, (SubagentSettings,))
