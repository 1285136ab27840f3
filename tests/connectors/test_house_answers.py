"""Where the house's turns are answered, and what outlasts a restart."""

import pytest
from aiohttp import web

from tests.fakes.server import FakeServer, until


class FakeHouse(FakeServer):
    """The handshake and events of Home Assistant's WebSocket API."""

    def __init__(self):
        super().__init__()
        self.socket, self.notified = None, []
        self.app.router.add_get("/api/websocket", self._connect)
        self.app.router.add_post("/api/services/notify/{service}", self._notify)

    async def _connect(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"type": "auth_required"})
        await socket.receive()
        await socket.send_json({"type": "auth_ok"})
        self.socket = socket
        async for _ in socket:
            pass
        return socket

    async def _notify(self, request):
        self.notified.append(request.match_info["service"])
        return web.json_response([])

    async def ring(self, door):
        event = {"event_type": "doorbell", "data": {"door": door}, "context": {"user_id": None}}
        await until(lambda: self.socket is not None)
        await self.socket.send_json({"type": "event", "event": event})


@pytest.fixture
async def house(idle_world):
    async with FakeHouse() as fake:
        idle_world.environ |= {"HASS_URL": fake.url, "HASS_TOKEN": "t", "HASS_EVENTS": "doorbell"}
        yield fake
        await idle_world.stop()


async def test_by_default_the_house_is_not_shown_the_owners_answers(idle_world, house):
    world = await idle_world.start()
    await world.owner.dm("Hello")
    await house.ring("front")

    await until(lambda: "what has happened at home" in world.owner.heard[-1])
    assert house.notified == []


async def test_with_no_home_chat_they_wait_in_the_terminal(idle_world, house):
    world = await idle_world.start()
    await house.ring("front")

    place = await until(lambda: world.gateway.db.value("SELECT place FROM outbox"))
    assert (place.partition("/")[0], house.notified) == ("terminal", [])


async def test_an_event_that_is_cooling_down_outlasts_a_restart(idle_world, house):
    idle_world.environ["HASS_NOTIFY"] = "my_phone"
    world = await idle_world.start()
    await house.ring("front")
    await until(lambda: house.notified)
    await house.ring("garden")
    await until(lambda: world.gateway.db.value("SELECT 1 FROM cursors WHERE value LIKE '%garden%'"))
    await world.restart()

    await until(lambda: house.notified == ["my_phone"] * 2)
    assert "garden" in world.model.last_prompt
