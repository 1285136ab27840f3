import asyncio

from agent_core.models.server import Server

LISTING = b'{"data": [{"id": "small", "context_length": 2048}]}'


async def test_a_listing_is_asked_for_again_when_the_server_closes_a_kept_connection():
    async def answer_one_request(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(LISTING), LISTING))
        await reader.read(1)
        writer.close()

    async with await asyncio.start_server(answer_one_request, "127.0.0.1", 0) as listening:
        url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}"
        server = Server(url, None, key_setting="KEY", url_setting="URL")
        try:
            assert [await server.names(), await server.names()] == [["small"], ["small"]]
        finally:
            await server.aclose()
