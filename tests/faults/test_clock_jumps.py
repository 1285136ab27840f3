import time

from connectors.contract import Capabilities, Rate
from connectors.envelope import Address
from gateway.outbound.pacing import Pacer
from tests.fakes.clock import MovableClock


async def test_a_clock_that_is_set_back_holds_up_no_send(monkeypatch):
    clock, real = MovableClock(), time.time
    clock.hurry = True
    pacer, chat = Pacer(clock), Address("telegram", "bot", "1")
    limited = Capabilities(chat_rate=Rate(1, 2))
    async with pacer.turn(chat, limited):
        monkeypatch.setattr(time, "time", lambda: real() - 3600)

    async with pacer.turn(chat, limited):
        assert 0 < max(clock.slept) <= 2
