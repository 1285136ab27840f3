"""A library that closes its client may cancel what Keryx awaits. That must end no work for good."""

import asyncio

import keryx
from connectors.telegram.connector import Telegram
from gateway.features.cron.feature import Cron
from gateway.outbound.splitting import REPEAT_MARK
from tests.fakes.model import calls, says
from tests.fakes.server import until


async def dropped():
    (request := asyncio.Future()).cancel()
    await request


def drop_first_call(monkeypatch, owner, name):
    real, made = getattr(owner, name), []

    async def method(*arguments):
        made.append(arguments)
        return await (dropped() if len(made) == 1 else real(*arguments))

    monkeypatch.setattr(owner, name, method)
    return made


async def test_a_connector_reconnects(idle_world, monkeypatch):
    drop_first_call(monkeypatch, Telegram, "run")
    world = await idle_world.start()

    assert await world.owner.dm("hello") == "You said: hello"
    assert "dropped" in world.gateway.connectors.health["telegram"].last_error


async def test_a_reply_is_sent_again_and_marked(world, monkeypatch):
    drop_first_call(monkeypatch, Telegram, "send")
    world.owner.send("hello")

    (answer,) = await until(lambda: world.owner.heard)
    assert "You said: hello" in answer
    assert REPEAT_MARK in answer


async def test_background_work_restarts(idle_world, monkeypatch):
    made = drop_first_call(monkeypatch, Cron, "serve")
    await idle_world.start()
    await until(lambda: made[1:])

    assert len(made) == 2


async def test_a_tool_fails_and_the_turn_goes_on(world, model):
    @keryx.tool(keryx.Effect.READ, keryx.Reach.ACCOUNT)
    async def balance(turn):
        """Ask the bank."""
        await dropped()

    world.offer(balance)
    model.script(calls("balance"), says("It did not work."))

    assert await world.owner.dm("How much?") == "It did not work."
    assert model.results == ["Error: A request was dropped before it ended."]
