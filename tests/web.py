"""Calls the HTTP server of a world's gateway."""

import json
from dataclasses import dataclass

import aiohttp

from gateway.http.feature import Http


@dataclass
class Answered:
    status: int
    text: str
    headers: dict

    @property
    def json(self):
        return json.loads(self.text)


async def serving(world, **environ):
    """Start the world with its HTTP server on a free port."""
    world.environ |= {"KERYX_HTTP_PORT": "0", **environ}
    return await world.start()


def url_of(world):
    (http,) = (feature for feature in world.gateway.features if isinstance(feature, Http))
    return f"http://127.0.0.1:{http.server.port}"


async def call(world, method, path, **options):
    async with aiohttp.request(method, url_of(world) + path, **options) as response:
        return Answered(response.status, await response.text(), dict(response.headers))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}
