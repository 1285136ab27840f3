"""`delegate_task`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field, model_validator

from agent_core.policy import Effect, Reach
from agent_core.tool import FunctionTool, Output, ToolError, tool
from agent_core.turn import Turn

if TYPE_CHECKING:
    from gateway.features.subagents.service import Subagents

MOST_TASKS = 20
GOAL_CHARACTERS = 50_000


class Task(BaseModel):
    model_config = {"defer_build": True}

    goal: str
    context: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_goal(cls, given: object) -> object:
        return {"goal": given} if isinstance(given, str) else given


def delegate_tool(service: Callable[[], "Subagents"]) -> FunctionTool:
    """`service` loads it, which waits for the first call."""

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
        goals = _goals([Task(goal=goal), *tasks] if goal or not tasks else tasks, context)
        return await service().delegate(turn, goals, background=background)

    return delegate_task


def _goals(tasks: Sequence[Task], context: str) -> list[str]:
    if not all(task.goal.strip() for task in tasks):
        raise ToolError("Give a `goal`, or `tasks` that each have one.")
    goals = ["\n\n".join(filter(None, (t.goal, t.context, context))) for t in tasks]
    if max(map(len, goals)) > GOAL_CHARACTERS:
        raise ToolError(
            f"A task and its context may have {GOAL_CHARACTERS:,} characters. Name a file."
        )
    return goals
