"""The background job. A lesson, its announcement and the cursor are one commit."""

from collections.abc import Awaitable, Callable

import structlog

from agent_core.core import Core
from agent_core.learning import lessons
from agent_core.learning.lessons import Lesson, Plan
from agent_core.learning.model_calls import PURPOSE, Asker, GaveWay
from agent_core.learning.review import Review
from agent_core.learning.settings import CURSOR
from agent_core.learning.tasks import Task, load_task
from agent_core.models.budgets import CapReached
from agent_core.models.contract import Model, ModelUnavailable
from agent_core.models.ledger import Payer
from config.locks import FileLock
from memory.db.cursors import read_cursor, save_cursor
from memory.db.database import StorageError, Transaction
from memory.journal.turns import any_turn_open, endings_after
from memory.learning.store import Progress, progress_of, save_progress
from memory.skills.uses import record_use

log = structlog.get_logger()
_BATCH = 100
_TOO_OLD_SECONDS = 30 * 86_400
_LOCKED_SECONDS = 15
_MODEL_DOWN_SECONDS = 300
_TURN_ALIVE_SECONDS = 600

Announce = Callable[[Transaction, Task, Lesson], Awaitable[None]]


class Reflector:
    def __init__(self, core: Core, announce: Announce) -> None:
        self._core = core
        self._announce = announce
        self._asker: Asker | None = None

    def give_way(self, model: Model) -> None:
        """A turn is about to use this model. A small one answers only one request at a time."""
        if self._asker and self._asker.lean and self._asker.model is model:
            self._asker.give_way()

    async def catch_up(self) -> float | None:
        """Review every finished turn. Returns the seconds to wait if some have to be put off."""
        core = self._core
        lock = FileLock(core.config.home.run / "reflection.lock")
        if not lock.acquire():
            return _LOCKED_SECONDS
        try:
            while await self._review_batch():
                pass
        except GaveWay:
            return _TURN_ALIVE_SECONDS
        except ModelUnavailable as error:
            log.warning("reflection put off", reason=str(error))
            return _MODEL_DOWN_SECONDS
        except CapReached as error:
            log.info("reflection put off", reason=str(error))
            return core.models.ledger.midnight(-1) - core.clock.now()
        finally:
            self._asker = None
            lock.release()
        return None

    async def _review_batch(self) -> bool:
        db = self._core.db
        ends = await endings_after(db, int(await read_cursor(db, CURSOR) or 0), _BATCH)
        unsaved: dict[str, Progress] = {}  # Plain turns share a commit.
        for end in ends:
            task = await load_task(db, end)
            if task is None or task.kind == "import":
                continue
            before = unsaved.get(task.scope) or await progress_of(db, task.scope)
            review = await Review.begin(db, task, before)
            await self._think(review)
            unsaved[task.scope] = review.progress
            if review.uses or review.plan != Plan() or (self._asker and self._asker.asked):
                await self._commit(review, unsaved)
        if ends:
            async with db.write() as tx:
                await _advance(tx, ends[-1], unsaved)
        return len(ends) == _BATCH

    async def _think(self, review: Review) -> None:
        core, task = self._core, review.task
        self._asker = None
        if core.clock.now() - task.at > _TOO_OLD_SECONDS:
            return
        try:
            # Their own choice of model may be about where their words may go.
            chosen = task.origin.model or core.models.choices.get(task.scope)
            model = core.models.for_purpose("reflection", core.models.get(chosen))
            # In the background, so that no one's spent budget holds up everyone's learning.
            payer = Payer(PURPOSE, task.origin.person, task.conversation, background=True)
            self._asker = Asker(core, model, payer)
            if self._asker.lean and model is core.models.get(chosen) and await self._turn_is_open():
                self._asker.give_way()
            await review.think(self._asker)
        except (GaveWay, ModelUnavailable, CapReached, StorageError):
            raise
        except Exception:  # One task that cannot be reviewed must not hold up all later ones.
            log.exception("reflection dropped", conversation=task.conversation)

    async def _turn_is_open(self) -> bool:
        recent = self._core.clock.now() - _TURN_ALIVE_SECONDS
        return await any_turn_open(self._core.db, recent)

    async def _commit(self, review: Review, unsaved: dict[str, Progress]) -> None:
        core, task = self._core, review.task
        if changes := review.plan != Plan():
            await lessons.mirror(core, task.scope)  # A hand edit made meanwhile comes first.
        async with core.db.write() as tx:
            if await load_task(tx, task.end) == task:  # Or it was undone or forgotten meanwhile.
                worse = [flagged for use in review.uses if (flagged := await record_use(tx, use))]
                lesson = await lessons.apply(core, tx, task.scope, review.plan)
                changed = {skill.name for skill in lesson.skills}
                lesson.worse = [revision for revision in worse if revision.name not in changed]
                if lesson != Lesson():
                    await self._announce(tx, task, lesson)
            await _advance(tx, task.end, unsaved)
        if changes:
            await lessons.mirror(core, task.scope)


async def _advance(tx: Transaction, end: int, unsaved: dict[str, Progress]) -> None:
    await save_cursor(tx, CURSOR, str(end))
    while unsaved:
        await save_progress(tx, unsaved.popitem()[1])
