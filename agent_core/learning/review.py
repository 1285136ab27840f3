"""Decides what one finished task is worth, and asks the model only about that."""

import re
from dataclasses import dataclass, field, replace

from agent_core.learning.facts import learn_facts, states_a_fact
from agent_core.learning.lessons import Plan
from agent_core.learning.model_calls import Asker
from agent_core.learning.procedures import Material, learn_procedure
from agent_core.learning.settings import LearningSettings
from agent_core.learning.tasks import MANY_CALLS, Task, tasks_before, transcript
from agent_core.learning.tidying import nudge
from agent_core.skills.library import skills_of
from memory.db.database import Reader
from memory.journal.entries import Outcome
from memory.learning.store import Progress
from memory.people.people import find_person
from memory.scopes import Role, Scopes
from memory.skills.uses import Result, Use, tally

_WITH_PEOPLE = ("chat", "side")
_UNREAD_CHARACTERS = 3000
_STEP = re.compile(r"^\s*\d+[.)]\s", re.MULTILINE)


@dataclass
class Review:
    task: Task
    progress: Progress
    uses: list[Use] = field(default_factory=list)
    plan: Plan = field(default_factory=Plan)
    corrected: Task | None = None
    """The task before, if this one corrects it."""

    @classmethod
    async def begin(cls, db: Reader, task: Task, progress: Progress) -> "Review":
        """The part that needs no model."""
        review = cls(task, progress)
        if task.outcome is not Outcome.STOPPED:
            result: Result = "failed" if task.outcome is Outcome.FAILED else "finished"
            review.uses += _uses(task, "corrected" if task.corrected_midway else result)
        if task.kind in _WITH_PEOPLE and task.corrects_the_last:
            for last in await tasks_before(db, task.conversation, task.entries[0], 1):
                review.corrected = last
                review.uses += _uses(last, "corrected")
        return review

    async def think(self, asker: Asker) -> None:
        task, core = self.task, asker.core
        if task.kind not in _WITH_PEOPLE:
            return
        if (person := await find_person(core.db, task.origin.person)) is None:
            return
        progress = replace(self.progress, unread=self.progress.unread + len(task.words))
        if person.role is not Role.GUEST and (material := await self._material(asker)):
            change = await learn_procedure(asker, task.scope, material)
            if change:
                self.plan.skills.append(change)
        if states_a_fact(task) or progress.unread >= _UNREAD_CHARACTERS:
            self.plan.notes += await learn_facts(asker, task, progress.read_to)
            progress = replace(progress, unread=0, read_to=task.end)
        progress = replace(progress, tasks=progress.tasks + 1)
        every = core.config.read(LearningSettings).nudge_tasks
        # It waits a task rather than tidy what this one is about to change.
        if every and progress.tasks >= every and self.plan == Plan():
            self.plan, reviewed = await nudge(asker, task.scope, progress.reviewed)
            progress = replace(progress, tasks=0, reviewed=reviewed)
        self.progress = progress

    async def _material(self, asker: Asker) -> Material | None:
        tasks = [self.corrected, self.task] if self.corrected else [self.task]
        if not any(task.work for task in tasks) or self.task.saved_with("skill_manage"):
            return None
        if not (reason := await self._reason(asker)):
            return None
        return material_of(tasks, reason, await asker.room())

    async def _reason(self, asker: Asker) -> str:
        task = self.task
        if task.outcome is not Outcome.ANSWERED:
            return ""
        if self.corrected or task.corrected_midway:
            return "the person corrected the agent"
        if task.overcame_an_error:
            return "an error was overcome"
        skills = skills_of(asker.core, Scopes(task.scope))
        for name, revision in task.skills_used.items():
            usual = (await tally(asker.core.db, task.scope, name, revision)).fewest_calls
            if usual is None and (skill := await skills.find(name)) and skill.scope == task.scope:
                usual = len(_STEP.findall((await skills.package(skill)).body))
            if usual and len(task.work) < usual:
                return "a shorter way than the skill's was found"
        return f"it took {len(task.work)} tool calls" if len(task.work) >= MANY_CALLS else ""


def material_of(tasks: list[Task], reason: str, characters: int) -> Material:
    return Material(
        transcript(tasks, characters),
        "\n".join(task.words for task in tasks),
        reason,
        all(task.trusted for task in tasks),
        [name for task in tasks for name in task.skills_used],
        tuple(entry for task in tasks for entry in task.entries),
    )


def _uses(task: Task, result: Result) -> list[Use]:
    return [
        Use(task.entries[0], task.scope, name, revision, result, len(task.work), task.at)
        for name, revision in task.skills_used.items()
    ]
