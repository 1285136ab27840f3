"""The agent's long-lived parts. The gateway, batch runs and embedding programs each open one."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from agent_core.loop.plugin_faults import shield
from agent_core.models.catalog import Models
from config.clock import Clock
from config.plugins import Plugins
from config.settings import Config
from memory.blobs import Blobs
from memory.database import Database
from memory.journal import Journals

if TYPE_CHECKING:
    from agent_core.hooks import Hook

T = TypeVar("T")


class Core:
    def __init__(self, config: Config, plugins: Plugins, db: Database, clock: Clock) -> None:
        self.config = config
        self.plugins = plugins
        self.db = db
        self.clock = clock
        self.journals = Journals(db, clock)
        self.blobs = Blobs(config.home.blobs)
        self.models = Models(config, plugins, db, clock)
        self.journals.observers.append(self.models.ledger.recorded)
        self.hooks: list[Hook] = []
        self._shared: dict[object, Any] = {}

    @classmethod
    @contextlib.asynccontextmanager
    async def open(
        cls, config: Config, clock: Clock | None = None, plugins: Plugins | None = None
    ) -> AsyncIterator[Core]:
        """`plugins` are those of another core with the same settings."""
        config.home.create()
        if plugins is None:
            plugins = Plugins(config)
            config.check(plugins.sections, every_table=not plugins.broken)
        async with Database.open(config.home.database) as db:
            core = cls(config, plugins, db, clock or Clock())
            try:
                await core.models.load_choices()
                for kind in ("toolset", "hook"):
                    for _, hook in plugins.create(kind, core, shield):
                        core.add_hook(hook)
                yield core
            finally:
                await core._close()

    def add_hook(self, hook: Hook) -> None:
        self.hooks.append(hook)
        self.journals.observers.append(hook.recorded)

    def shared(self, make: Callable[[Core], T]) -> T:
        """The one `make(core)`, made on first use. Its `aclose`, if any, runs with the core's."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return cast(T, self._shared[make])

    async def _close(self) -> None:
        async with contextlib.AsyncExitStack() as closing:
            for part in (self.models, *self._shared.values()):
                if hasattr(part, "aclose"):
                    closing.push_async_callback(part.aclose)
