"""Measures learning: a task is done fresh, and again after a sibling of it was reflected on."""

import contextlib
import statistics
import tempfile
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_core.core import Core
from agent_core.hooks import Offering, hooks_of
from agent_core.learning.families import Bench, Case, Family, Refusal
from agent_core.learning.lessons import Lesson
from agent_core.learning.reflector import Reflector
from agent_core.learning.tasks import Task
from agent_core.loop.opening import open_core
from agent_core.loop.run import converse
from agent_core.policy import Effect, Reach
from agent_core.skills.hook import SkillsInTurn
from agent_core.skills.library import skills_of
from agent_core.tool import Output, Toolset, tool
from agent_core.turn import Turn
from config.errors import KeryxError
from config.home import Home
from config.settings import Config
from memory.db.database import Transaction
from memory.journal.entries import Answer, Message, Origin, ToolResult
from memory.scopes import OWNER_ID, Scopes, person_scope

_STEPS = 6
_ORIGIN = Origin(OWNER_ID, name="Owner")


@dataclass(frozen=True)
class Attempt:
    success: bool
    calls: int
    tokens: int


@dataclass(frozen=True)
class Trial:
    family: str
    fresh: Attempt
    after: Attempt
    skills: tuple[str, ...]
    """The text of each skill that the sibling left."""


@contextlib.asynccontextmanager
async def scratch_core(config: Config) -> AsyncIterator[Core]:
    """The configured model in an empty home, with skills and no other feature."""
    with tempfile.TemporaryDirectory(prefix="keryx-evaluation-") as folder:
        flags = {"max_steps": _STEPS, "skills.bundled": False, "learning.daily_tokens": 10**12}
        scratch = Config(config.home, config.environ, config.flags | flags)
        async with open_core(scratch.moved_to(Home(Path(folder)))) as core:
            yield core


async def run_trial(core: Core, family: Family, number: int, scope: str) -> Trial:
    """`scope` must be new. The fresh attempt is kept apart, and is never learned from."""
    case, sibling = family.case(number + 1), family.case(number)
    fresh = await _attempt(core, family, case, f"{scope}-fresh", "evaluation")
    await _attempt(core, family, sibling, scope, "side", correct=True)
    if await Reflector(core, _tell_nobody).catch_up() is not None:
        raise KeryxError("Reflection could not reach the model.", fix="See the log.")
    after = await _attempt(core, family, case, scope, "evaluation")
    skills = skills_of(core, Scopes(scope))
    learned = [await skills.package(s) for s in await skills.all() if s.scope == scope]
    return Trial(family.name, fresh, after, tuple(package.text for package in learned))


async def run_trials(core: Core, families: Sequence[Family], runs: int) -> AsyncIterator[Trial]:
    for number in range(runs):
        for index, family in enumerate(families):
            scope = person_scope(OWNER_ID + 1 + number * len(families) + index)
            yield await run_trial(core, family, number, scope)


def summarise(trials: Sequence[Trial]) -> list[dict[str, object]]:
    """Means with their sample standard deviations, by family and phase."""
    rows: list[dict[str, object]] = []
    for family in dict.fromkeys(trial.family for trial in trials):
        own = [trial for trial in trials if trial.family == family]
        phases = {"fresh": [t.fresh for t in own], "after": [t.after for t in own]}
        for phase, attempts in phases.items():
            row: dict[str, object] = {"family": family, "phase": phase, "runs": len(own)}
            row["successes"] = sum(attempt.success for attempt in attempts)
            for measure in ("calls", "tokens"):
                values = [getattr(attempt, measure) for attempt in attempts]
                row[measure] = round(statistics.fmean(values), 1)
                row[f"{measure}_sd"] = round(statistics.stdev(values), 1) if own[1:] else None
            row["skills"] = [text for t in own for text in t.skills if phase == "after"]
            rows.append(row)
    return rows


async def _attempt(
    core: Core, family: Family, case: Case, scope: str, kind: str, *, correct: bool = False
) -> Attempt:
    bench = Bench()

    @tool(Effect.EXECUTE, Reach.CONVERSATION, essential=True)
    async def terminal(turn: Turn, command: str) -> Output:
        """Run one command."""
        try:
            return Output("\n".join(family.run(bench, part) for part in command.split("&&")))
        except Refusal as refusal:
            return Output(str(refusal), failed=True)

    hooks_of(core)[:] = [
        Offering(Toolset("terminal", "", [terminal], resident=True)),
        SkillsInTurn(core),
    ]
    async with core.db.write() as tx:
        journal = await core.journals.start(tx, scope, kind)
    turn = Turn(core, journal, _ORIGIN)
    ending = await converse(turn, Message(case.request, _ORIGIN))
    if not (answers := journal.entries(Answer)):  # A model that is down has not failed the task.
        raise KeryxError(f"The evaluation stopped. {getattr(ending, 'detail', '')}")
    success = bench.done[-1:] == [case.wanted]
    tokens = sum(answer.usage.input_tokens + answer.usage.output_tokens for answer in answers)
    attempt = Attempt(success, len(journal.entries(ToolResult)), tokens)
    if correct and not success:
        await converse(turn, Message(case.correction, _ORIGIN))
    return attempt


async def _tell_nobody(tx: Transaction, task: Task, lesson: Lesson) -> None:
    pass
