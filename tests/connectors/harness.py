"""What a platform supplies so that the contract suite can run against its connector."""

from collections import deque
from dataclasses import dataclass, field
from enum import StrEnum

from tests.fakes.server import until

RATE_LIMIT_SECONDS = 45


class Lack(StrEnum):
    """What a platform may be without. The tests that need it are then left out."""

    STRANGERS = "only the owner can write"
    GROUPS = "no groups"
    REPLAY = "an event never comes twice"
    BACKLOG = "what is written while Keryx is down is not kept"
    LENGTH_LIMIT = "a message may be of any length"
    LINE_BREAKS = "each line is a message"
    STYLES = "no bold or code"
    RATE_LIMITS = "a send is never put off"
    RETRY_AFTER = "a send that is put off comes with no time to wait"
    REFUSALS = "a send is never refused for good"
    LOST_ANSWERS = "a send is never left in doubt"
    FILES_IN = "people cannot send files"
    FILE_NAMES = "a file comes without its name"
    FILES_OUT = "Keryx cannot send files"
    BUTTONS = "no buttons"
    STREAMING = "no message grows by edits"
    PAIRING = "a stranger is offered no code"
    CHECKS = "no credentials that the platform could refuse"
    SETUP = "nothing for `keryx setup` to ask"
    SENDING_ALONE = "nothing goes out while the gateway is down"


class Trouble(StrEnum):
    RATE_LIMIT = "not taken; wait RATE_LIMIT_SECONDS"
    REFUSAL = "refused for good"
    LOST_ANSWER = "taken and shown, but the connection drops before the answer"


class Troubles(deque):
    """What a server's next sends will meet."""

    def add(self, trouble, after=0):
        self.extend([None] * after + [trouble])

    def next(self):
        return self.popleft() if self else None


@dataclass
class Shown:
    """A message from Keryx, as its reader sees it."""

    text: str = ""
    """Without markup."""
    bold: list = field(default_factory=list)
    code: list = field(default_factory=list)
    """Inline code and blocks."""
    files: dict = field(default_factory=dict)
    """Bytes by name."""
    buttons: dict = field(default_factory=dict)
    """Values by label."""
    pings: bool = False
    unfurls: bool = False


class Harness:
    """One platform's server, with an owner, a stranger and an allowed group on it.

    The server must refuse what the real one refuses, such as a message that is too long.
    """

    name: str
    """The connector's entry point."""
    lacks: frozenset = frozenset()
    destination: str = ""
    """What `keryx send --to` takes for the owner's chat, if the name alone is not enough."""
    fake: object
    """The server. With `troubles`, a `Troubles`, it needs no `trouble` method here."""
    environ: dict
    """Points Keryx at the server, and names the owner and the group."""
    world: object
    """Set by `Chat`, for a platform that calls Keryx."""
    wrong_credentials: dict
    """Variables that the server refuses. The error must name the first."""

    async def write(self, text, *, stranger=False, group=False, mention=False, file=None):
        """Write to Keryx, with a `file` of (name, bytes). Return what `replay` needs."""
        raise NotImplementedError

    def shown(self, *, group=False):
        """What Keryx has said to the owner, or in the group, oldest first."""
        raise NotImplementedError

    async def replay(self, written):
        """Deliver an event once more."""
        raise NotImplementedError

    async def press(self, label):
        """As the owner, press a button of the latest message."""
        raise NotImplementedError

    def trouble(self, trouble, *, after=0):
        """Let `after` sends through, and have the next one meet this."""
        self.fake.troubles.add(trouble, after)

    async def caught_up(self):
        """Wait until `shown` holds all that the server has taken, where that comes later."""

    async def stopped(self):
        """Called after each stop of the gateway, to wait until the server has noticed."""

    async def started(self):
        """Called after each start of the gateway, for a client that must attach."""


class Chat:
    """A world in which the harness's platform is the only one."""

    def __init__(self, world, harness):
        self.world, self.harness, self.model = world, harness, world.model
        harness.world = world
        for name in [name for name in world.environ if name.startswith("TELEGRAM_")]:
            del world.environ[name]
        world.environ.update(harness.environ)

    @property
    def health(self):
        return self.world.gateway.connectors.health[self.harness.name]

    @property
    def connector(self):
        return self.world.gateway.connectors.get(self.harness.name)

    def texts(self, **where):
        return [shown.text for shown in self.harness.shown(**where)]

    async def start(self):
        await self.world.start()
        await until(lambda: self.health.state != "connecting")
        await self.harness.started()
        return self

    async def stop(self):
        await self.world.stop()
        await self.harness.stopped()

    async def restart(self):
        await self.stop()
        await self.start()

    async def rest(self):
        gateway = self.world.gateway
        await until(lambda: not (gateway.lanes.busy or gateway.delivery.busy))
        await self.harness.caught_up()

    async def hears(self, text, **where):
        await until(lambda: any(text in shown for shown in self.texts(**where)), 20)
        await self.rest()

    async def ask(self, text, *, group=False, **details):
        """Write, and return the messages that answer it."""
        before = len(self.harness.shown(group=group))
        await self.harness.write(text, group=group, **{"mention": group} | details)
        await until(lambda: len(self.harness.shown(group=group)) > before, 20)
        await self.rest()
        return self.harness.shown(group=group)[before:]

    async def stored(self):
        """How many messages the gateway has admitted."""
        return await self.world.gateway.db.value("SELECT count(*) FROM inbox")
