"""One turn's surroundings, as tools and hooks see them."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from agent_core.core import Core
from agent_core.events import Emit, unwatched
from agent_core.models.contract import Model
from config.errors import SetupError
from config.general import General
from memory.journal.entries import Origin
from memory.journal.store import Journal
from memory.scopes import Role, Scopes


@dataclass(frozen=True)
class Turn:
    core: Core
    journal: Journal
    origin: Origin
    role: Role = Role.OWNER
    direct: bool = True
    """Whether only the speaker reads this conversation."""
    timezone: str | None = None
    emit: Emit = field(default=unwatched)

    @property
    def scopes(self) -> Scopes:
        return Scopes(self.journal.scope)

    @property
    def belongs_to(self) -> tuple[int, int]:
        """The conversation and first entry of this turn, or of the one that delegated it."""
        journal, delegating = self.journal, self.origin.part_of
        if delegating and delegating[0] != journal.conversation:
            return delegating
        return journal.conversation, next((r.id for r in journal.turn), journal.last_id)

    @property
    def workspace(self) -> Path:
        return self.core.config.home.workspace(self.journal.scope)

    @property
    def model(self) -> Model:
        models = self.core.models
        return models.get(self.origin.model or models.choices.get(self.journal.scope))

    @property
    def lean(self) -> bool:
        chosen = self.core.config.read(General).lean_prompt
        try:
            return self.model.lean if chosen is None else chosen
        except SetupError:  # Listing tools or running a script needs no model. Asking one says why.
            return False

    def local_time(self) -> datetime:
        zone = self.timezone or self.core.config.read(General).timezone
        return datetime.fromtimestamp(self.core.clock.now(), ZoneInfo(zone or "UTC")).astimezone(
            ZoneInfo(zone) if zone else None
        )
