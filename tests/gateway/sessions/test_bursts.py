import asyncio
import random
import time

from config.clock import Clock
from connectors.contract import Capabilities, Rate
from connectors.envelope import Address
from gateway.outbound.pacing import Pacer
from gateway.sessions.burst_limit import BurstLimit
from tests.fakes.model import says
from tests.fakes.server import until


async def test_writes_that_leave_late_still_arrive_within_the_rate():
    pacer, draw, arrivals = Pacer(Clock()), random.Random(1), []
    limited = Capabilities(overall_rate=Rate(5, 0.03))

    async def write(chat):
        async with pacer.turn(Address("telegram", "bot", str(chat)), limited):
            await asyncio.sleep(draw.choice([0, 0.02]))
            arrivals.append(time.monotonic())

    await asyncio.gather(*map(write, range(30)))
    assert min(sixth - first for first, sixth in zip(arrivals, arrivals[5:], strict=False)) > 0.029


async def test_previews_take_at_most_half_of_a_rate():
    pacer, limited = Pacer(Clock()), Capabilities(overall_rate=Rate(30, 60))
    chats = (Address("telegram", "bot", str(chat)) for chat in range(30))
    assert sum(pacer.spare(chat, limited) for chat in chats) == 15


async def test_lanes_start_in_order_and_a_slow_one_holds_up_nobody():
    turnstile, started, all_started = BurstLimit(), [], asyncio.Event()

    async def lane(number):
        async with turnstile.enter():
            started.append(number)
            if number == 6:
                all_started.set()
            await all_started.wait()

    lanes = asyncio.gather(*map(lane, range(7)))
    await asyncio.sleep(0)
    assert started == [0, 1, 2]
    await lanes
    assert started == list(range(7))


async def test_one_persons_flood_does_not_come_before_anothers_message(world):
    for _ in range(300):
        world.ada.send("/whoami")
    world.ben.send("Hello")
    await until(lambda: world.ben.heard)
    assert len(world.ada.heard) < 150


async def test_in_a_crowd_the_rate_is_kept_for_answers(idle_world):
    users, gate = range(1000, 1016), asyncio.Event()
    idle_world.environ["TELEGRAM_ALLOWED_USERS"] = ",".join(map(str, users))
    idle_world.model.default = says("Here is the answer.", gate=gate)
    world = await idle_world.start()
    for user in users:
        world.telegram.write(user, "Hello")
    await until(lambda: len(world.model.requests) == len(users))
    await asyncio.sleep(0.05)
    world.telegram.calls.clear()
    for _ in range(5):
        world.clock.skip(1)
        await asyncio.sleep(0.02)
    assert not world.telegram.called("sendMessageDraft")
    gate.set()
    await world.settled()
    assert len(world.telegram.sent) == len(users)


async def test_a_write_that_hangs_does_not_keep_the_only_slot(monkeypatch):
    monkeypatch.setattr("gateway.outbound.pacing._LONGEST_HOLD_SECONDS", 0.01)
    pacer, limited = Pacer(Clock()), Capabilities(overall_rate=Rate(1, 0.01))
    hanging, other = (Address("sms", "", chat) for chat in "12")
    async with asyncio.timeout(30), pacer.turn(hanging, limited), pacer.turn(other, limited):
        assert not pacer.spare(other, limited)
