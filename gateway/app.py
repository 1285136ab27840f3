"""The one place that wires the parts together. Features arrive by entry point, not here."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping

import structlog

from agent_core.core import Core
from agent_core.hooks import Hook
from config.cancellation import stray_cancellation_fails
from config.clock import Clock, backoff
from config.general import General
from config.settings import Config
from connectors.contract import Connector
from gateway.features.commands import Commands
from gateway.features.contract import Feature
from gateway.inbound.access import Access, platform_settings
from gateway.inbound.admission import Admission
from gateway.inbound.inbox import Inbox
from gateway.outbound.delivery import Delivery
from gateway.outbound.destinations import Destinations
from gateway.outbound.outbox import Outbox
from gateway.outbound.pacing import Pacer
from gateway.outbound.previews import Previews
from gateway.platforms.supervisor import Connectors
from gateway.sessions.lanes import Lanes

log = structlog.get_logger()
_LAST_SENDS_SECONDS = 5


class Gateway:
    def __init__(self, core: Core, only: Mapping[str, Connector] | None) -> None:
        self.core = core
        self.config, self.db, self.clock = core.config, core.db, core.clock
        self.is_daemon = only is None
        """False while a terminal or a program hosts the core for its own use."""
        configured = dict(core.plugins.create("connector", self.config)) if only is None else only
        self.connectors = Connectors(self, configured)
        self.access = Access(self.config.home, platform_settings(self.config, core.plugins))
        self.destinations = Destinations.of(self.db, configured, self.access.platforms)
        self.admission = Admission(self)
        self.lanes = Lanes(self)
        self.inbox = Inbox(self.db, self.clock, self.lanes.wake, only)
        self.delivery = Delivery(self)
        self.outbox = Outbox(self.clock, self.delivery.wake)
        self.pacer = Pacer(self.clock)
        self.previews = Previews(self)
        self.commands = Commands()
        self.features: list[Feature] = []
        for _, feature in core.plugins.create("feature", self):
            self.add_feature(feature)

    @classmethod
    @contextlib.asynccontextmanager
    async def running(
        cls,
        config: Config,
        *,
        only: Mapping[str, Connector] | None = None,
        clock: Clock | None = None,
    ) -> AsyncIterator[Gateway]:
        """Serve every configured platform, or `only` these connectors. Leaving drains it."""
        async with Core.open(config, clock) as core:
            core.models.get()
            gateway = cls(core, only)
            services = [asyncio.create_task(gateway._keep_serving(hook)) for hook in core.hooks]
            try:
                await gateway._start()
                yield gateway
            finally:
                await gateway._drain(services)

    @classmethod
    @contextlib.asynccontextmanager
    async def resting(
        cls, core: Core, connectors: Mapping[str, Connector] | None = None
    ) -> AsyncIterator[Gateway]:
        """Every feature, with nothing running: what is stored through it waits for the daemon."""
        gateway = cls(core, connectors or {})
        await asyncio.gather(gateway.lanes.close(0), gateway.delivery.close(0))
        try:
            yield gateway
        finally:
            await gateway.connectors.close()

    def add_feature(self, feature: Feature) -> None:
        self.features.append(feature)
        self.commands.add(feature.commands)
        self.core.add_hook(feature)

    async def refresh(self) -> None:
        """Take up whatever another process has stored."""
        if self.is_daemon:
            async with self.db.write() as tx:
                await self.access.lock_out(tx)
        await self.inbox.wake_unfinished()
        await self.delivery.wake_unfinished()
        for feature in self.features:
            await feature.refresh()

    async def _start(self) -> None:
        if self.is_daemon:
            async with self.db.write() as tx:
                await self.access.settle(tx, self.destinations.instances)
            for feature in self.features:
                await feature.start()
            await self.refresh()
        self.connectors.start()

    async def _drain(self, services: list[asyncio.Task[None]]) -> None:
        await self.connectors.stop_receiving()
        await self.lanes.close(self.config.read(General).drain_seconds)
        for service in services:
            service.cancel()
        await asyncio.gather(*services, return_exceptions=True)
        await self.delivery.close(_LAST_SENDS_SECONDS)
        await self.previews.close()
        await self.connectors.close()

    async def _keep_serving(self, hook: Hook) -> None:
        for wait in backoff(longest=300):
            try:
                with stray_cancellation_fails():
                    return await hook.serve()
            except Exception:
                log.exception("background work failed and will restart", hook=type(hook).__name__)
                await self.clock.sleep(wait)
        return None
