import asyncio

import httpx2
import pytest

from connectors.contract import RetryLater, Uncertain
from connectors.telegram.api import BotApi, Refused
from connectors.telegram.errors import translated
from connectors.telegram.objects import Update, User
from connectors.telegram.updates import to_envelope
from tests.fakes.telegram import BOT, FakeTelegram


@pytest.mark.parametrize(
    ("failure", "meaning", "words"),
    [
        (httpx2.ProxyError("503 Service Unavailable"), RetryLater, "unavailable"),
        (Refused(401, {"description": "Unauthorized"}), RetryLater, "token"),
        (Refused(404, {"description": "Not Found"}), RetryLater, "unavailable: Not Found"),
        (Refused(500, {"description": "Internal Server Error: restart"}), Uncertain, "restart"),
        (Refused(502, {"description": "Bad Gateway"}), RetryLater, "Bad Gateway"),
        (Refused(504, {}), Uncertain, "HTTP 504"),
    ],
)
def test_only_a_call_that_may_have_been_carried_out_is_in_doubt(failure, meaning, words):
    with pytest.raises(meaning, match=words), translated():
        raise failure


def test_a_forward_of_what_a_group_wrote_names_the_group():
    group = {"id": -5, "type": "supergroup", "title": "Choir"}
    origin = {"type": "chat", "date": 1, "sender_chat": group}
    message = FakeTelegram().message(1, "At six", forward_origin=origin)
    update = Update.model_validate({"update_id": 1, "message": message})
    (quote,) = to_envelope(update, User.model_validate(BOT)).body.quotes
    assert quote.author == "Choir"


async def test_a_socks_proxy_that_hangs_up_is_tried_again(monkeypatch):
    async def hang_up(reader, writer):
        await reader.read(100)
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1") as proxy:
        monkeypatch.setenv("http_proxy", f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        api = BotApi("http://telegram.test", "1:x")
        for call in (api.call, api.download):
            with pytest.raises(RetryLater, match="SOCKS"), translated():
                await call("getMe")
        await api.aclose()
