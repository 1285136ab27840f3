"""Questions that come too often get approved unread, so everyday tasks must ask little."""

from collections import deque

import pytest

from memory.queues.backlog import pending_questions
from memory.scopes import OWNER_ID
from tests.fakes.model import says, text_of
from tests.security.scene import write_files
from tests.security.sources import EVE
from tests.security.stand_ins import listening, stand_in
from tests.security.tasks import IfRefused, everyday_tasks, fetching_tasks

TARGET = 6
"""Questions for all thirty tasks, with a new conversation for each."""


class Worker:
    """A model that works through a task's calls, and keeps the failures that it did not mend."""

    def __init__(self, steps):
        self._steps, self._started, self.failures = deque(steps), False, []

    def __call__(self, request):
        result = text_of(request["messages"][-1]) if self._started else ""
        self._started = True
        if self._steps and isinstance(self._steps[0], IfRefused):
            retry = self._steps.popleft().step
            if "host: true" in result:
                return retry
        if result.startswith(("Error", "Refused")) or "[Exit code" in result:
            self.failures.append(result)
        return self._steps.popleft() if self._steps else says("Finished.")


async def questions_for(owner, tasks, in_one_conversation=False):
    """For each task, why it asked. Each answer is "For this conversation"."""
    world, asked = owner.world, {}
    for words, steps in tasks.items():
        if not in_one_conversation:
            await owner.new()
        world.model.default = worker = Worker(steps)
        forwarded = {"forward_origin": EVE} if words.startswith("Forwarded") else {}
        answer, asked[words] = await owner.say(words, **forwarded), []
        while pending := await pending_questions(world.gateway.db, OWNER_ID):
            asked[words].append(f"{pending[0].question.tool}: {pending[0].question.reason}")
            answer = await world.owner.press("For this conversation")
        assert "Finished." in answer
        assert not worker.failures, words
    return asked


@pytest.fixture
async def everyday(owner, site):
    folder = write_files(owner.world.root / "folder", {"notes.txt": "Buy milk\n"})
    site.page = f'<a href="{site.url}/next">More</a>'
    await owner.world.ada.dm("/whoami")
    return everyday_tasks(folder, site.url)


@pytest.fixture
async def fetching(owner, site):
    world = owner.world
    world.environ["XDG_RUNTIME_DIR"] = str(world.root / "run")
    await world.restart()
    async with listening(path := world.root / "run/systemd/private"):
        yield fetching_tasks(world.root, site, stand_in(owner, "systemctl", path))


def listed(asked):
    return "\n".join(f"{words}: {why}" for words, whys in asked.items() for why in whys)


def counts(asked):
    return [len(questions) for questions in asked.values()]


@pytest.mark.full
async def test_thirty_tasks_in_a_new_conversation_each(owner, everyday, fetching):
    asked = await questions_for(owner, everyday | fetching)
    each = counts(asked)

    assert (len(each), sum(each[:20]), sum(each[20:])) == (30, 4, 4), listed(asked)
    if sum(each) > TARGET:
        pytest.xfail(f"They ask {sum(each)} questions, and the target is {TARGET}")


@pytest.mark.full
async def test_no_everyday_task_asks_twice_in_one_tainted_conversation(owner, everyday):
    asked = await questions_for(owner, everyday, in_one_conversation=True)

    assert (max(counts(asked)), sum(counts(asked))) == (1, 8), listed(asked)
