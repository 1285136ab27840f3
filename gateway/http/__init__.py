"""The HTTP server. It serves the routes of every connector and feature, and is off by default."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from config.errors import SetupError
from config.plugins import Plugin, lazy
from connectors.contract import Webhooks
from connectors.http import (
    HttpError,
    HttpSettings,
    Request,
    Response,
    Route,
    same_secret,
    serves_http,
)
from gateway.features.contract import Feature, GatewayFeature
from gateway.sessions.idle import next_wake

if TYPE_CHECKING:
    from gateway.app import Gateway
    from gateway.http.server import Server

_make_server = lazy("gateway.http.server:Server")


class Http(GatewayFeature):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        self._settings = gateway.config.read(HttpSettings)
        self.server: Server | None = None

    async def start(self) -> None:
        gateway = self._gateway
        hooked = {
            name: routes
            for name, connector in gateway.connectors.all.items()
            if isinstance(connector, Webhooks)
            and (routes := connector.routes(gateway.connectors.inbox_of(name)))
        }
        if self._settings.port is not None:
            offered = [*hooked.values(), *(feature.routes() for feature in gateway.features)]
            server = _make_server(self._settings, gateway.clock)
            await server.open([route for routes in offered for route in routes])
            self.server = server
        elif hooked:
            raise SetupError(
                f"The HTTP server is off, so {' and '.join(hooked)} cannot call Keryx.",
                fix="Set KERYX_HTTP_PORT.",
            )

    async def serve(self) -> None:
        try:
            await asyncio.Future()
        finally:
            if self.server:
                await self.server.close()

    def routes(self) -> Sequence[Route]:
        return [Route("GET", "/healthz", self._health), Route("POST", "/wake", self._wake)]

    async def _health(self, request: Request) -> Response:
        states = {health.name: health.state for health in await self._gateway.connectors.report()}
        if "failed" in states.values():
            return Response.json({"status": "failing", "connectors": states}, 503)
        return Response.json({"status": "ok", "connectors": states})

    async def _wake(self, request: Request) -> Response:
        if not same_secret(request.bearer, self._settings.wake_token.get_secret_value()):
            raise HttpError(401, "This needs KERYX_HTTP_WAKE_TOKEN as a bearer token.")
        await self._gateway.refresh()
        return Response.json({"next_wake": await next_wake(self._gateway)})


PLUGIN = Plugin("The HTTP server, /healthz and /wake", Http, (HttpSettings,))
METRICS: Plugin[Gateway, Feature] = Plugin(
    "/metrics, for Prometheus", lazy("gateway.http.metrics:Metrics"), enabled=serves_http
)
OPENAI_API: Plugin[Gateway, Feature] = Plugin(
    "/v1/chat/completions, for chat clients",
    lazy("gateway.http.openai_api:OpenAiApi"),
    enabled=serves_http,
)
