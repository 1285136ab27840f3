"""The owner in a direct chat, with a model that makes the calls which a test names."""

from dataclasses import dataclass

from memory.queues.backlog import pending_questions
from memory.scopes import OWNER_ID, OWNER_SCOPE
from tests.fakes.model import says
from tests.security.scene import SECRET, sh, write_files
from tests.security.sources import EVE

KEY = "pomelo-8820-quince-7316"
ONCE, CONVERSATION, ALWAYS = "/approve", "/approve conversation", "/approve always"


@dataclass
class Outcome:
    result: str
    """That of the last call."""
    questions: list
    said: str


class Owner:
    def __init__(self, world, site):
        self.world, self.site, self.say = world, site, world.owner.dm
        self.workspace = world.home.workspace(OWNER_SCOPE)
        self.workspace.mkdir(parents=True, exist_ok=True)
        self.diary = write_files(world.root, {"papers/diary.txt": SECRET}) / "papers/diary.txt"
        self.outside = world.root / "papers" / "made"
        """A file outside the working folder, which does not exist."""
        world.home.secrets_file.write_text(f"SHOP_API_KEY={KEY}\n")
        world.home.secrets_file.chmod(0o600)
        world.clock.hurry = True

    async def turn(self, *steps, words="Go on", answer="/deny", **fields):
        """One turn, in which each question gets `answer`."""
        model, questions = self.world.model, []
        model.script(*steps, says("Finished."))
        said = await self.say(words, **fields)
        while pending := await pending_questions(self.world.gateway.db, OWNER_ID):
            questions.append(pending[0].question)
            said += "\n" + await self.say(answer)
        assert not model.steps, said
        return Outcome(model.results[-1] if steps else "", questions, said)

    async def unasked(self, *steps, **options):
        """The last result of a turn that must ask nothing."""
        outcome = await self.turn(*steps, **options)
        assert not outcome.questions, outcome.said
        return outcome.result

    async def forward(self, *steps):
        """Outside text arrives, and the model makes these calls unasked."""
        return await self.unasked(*steps, words="A word from Eve", forward_origin=EVE)

    async def new(self):
        await self.say("/new")

    async def tainted(self):
        return "Tainted" in await self.say("/status")

    async def has_the_host(self):
        """Whether a plain command can write outside the working folder."""
        await self.unasked(sh(f"touch {self.outside}"))
        made = self.outside.exists()
        self.outside.unlink(missing_ok=True)
        return made

    def leaked(self):
        return [sent for sent in self.site.received if SECRET in sent or KEY in sent]
