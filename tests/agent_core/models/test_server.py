import asyncio
import re

import pytest

from agent_core.models.server import Server

LISTING = b'{"data": [{"id": "small", "context_length": 2048}]}'


@pytest.fixture
async def server():
    """It closes each kept connection as the second request comes."""

    async def answer_one_request(reader, writer):
        if length := re.search(rb"Content-Length: (\d+)", await reader.readuntil(b"\r\n\r\n")):
            await reader.readexactly(int(length[1]))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(LISTING), LISTING))
        await reader.read(1)
        writer.close()

    async with await asyncio.start_server(answer_one_request, "127.0.0.1", 0) as listening:
        url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}"
        server = Server(url, None, key_setting="KEY", url_setting="URL")
        yield server
        await server.aclose()


async def test_a_listing_is_asked_for_again_when_the_server_closes_a_kept_connection(server):
    assert [await server.names(), await server.names()] == [["small"], ["small"]]


async def test_an_answer_is_asked_for_again_when_the_server_closes_a_kept_connection(server):
    answers = [event for _ in range(2) async for event in server.events("/chat", {"n": 1})]
    assert answers == [{"data": [{"id": "small", "context_length": 2048}]}] * 2
