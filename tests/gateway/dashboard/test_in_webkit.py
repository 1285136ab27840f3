"""The page in WebKitGTK. Playwright drives only its own build, so this speaks WebDriver."""

import asyncio
import contextlib
import os
import signal
import socket

import aiohttp
import pytest

from tests.fakes.model import says
from tests.fakes.server import until
from tests.gateway.dashboard.actions import CASES, check_done, furnish
from tests.gateway.dashboard.client import client_of, spawned
from tests.needs import need_program

pytestmark = [pytest.mark.full, pytest.mark.timeout(400), pytest.mark.xdist_group("browsers")]
_ENTER = "\ue007"
_CONTROL = """const [row, label] = arguments;
const cards = row ? [...document.querySelectorAll("main .card")] : [document.querySelector("main")];
return cards.filter((card) => card.textContent.includes(row))
    .flatMap((card) => [...card.querySelectorAll("button[aria-disabled=false]")])
    .find((button) => (button.getAttribute("aria-label") ?? button.textContent) === label);"""
_FIELD = """return [...document.querySelectorAll("textarea")]
    .find((field) => field.getAttribute("aria-label") === arguments[0]);"""


class WebKit:
    def __init__(self, session, url):
        self._session, self.url = session, url

    async def send(self, path, **body):
        async with self._session.post(f"{self.url}{path}", json=body) as response:
            value = (await response.json())["value"]
            assert response.ok, value
            return value

    async def find(self, script, *arguments):
        """Waits until the script returns something."""
        return await until(lambda: self.send("/execute/sync", script=script, args=arguments), 20)

    async def visit(self, address):
        await self.find("window.confirm = () => true; return location.hash = arguments[0]", address)
        drawn = f"section.{address.partition('?')[0]}:not(:has(.loading))"
        await self.find("return document.querySelector(arguments[0])", drawn)

    async def type(self, label, text):
        (field,) = (await self.find(_FIELD, label)).values()
        await self.send(f"/element/{field}/clear")
        await self.send(f"/element/{field}/value", text=text.replace("\n", _ENTER))

    async def double_click(self, row, label):
        button = await self.find(_CONTROL, row, label)
        await self.find("arguments[0].scrollIntoView({block: 'center'}); return true", button)
        click = [{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        moves = [{"type": "pointerMove", "origin": button, "x": 0, "y": 0}, *click, *click]
        await self.send("/actions", actions=[{"type": "pointer", "id": "mouse", "actions": moves}])


@pytest.fixture
async def webkit(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    driver = await asyncio.create_subprocess_exec(
        *(
            need_program("xvfb-run", "xvfb"),
            "--auto-servernum",
            "--server-args=-screen 0 1280x900x24",
        ),
        *(need_program("WebKitWebDriver", "webkit2gtk-driver"), f"--port={port}"),
        env=os.environ | {"HOME": str(tmp_path)},
        start_new_session=True,
    )
    try:
        async with aiohttp.ClientSession() as session:
            browser = WebKit(session, f"http://127.0.0.1:{port}/session")

            async def start():
                with contextlib.suppress(aiohttp.ClientConnectorError):
                    return await browser.send("", capabilities={})

            browser.url += f"/{(await until(start))['sessionId']}"
            yield browser
    finally:
        os.killpg(driver.pid, signal.SIGTERM)
        await driver.wait()


async def test_every_action_holds_on_a_double_click_and_the_chat_streams(idle_world, webkit):
    await furnish(world := idle_world)
    await world.stop()
    await world.daemon()
    async with client_of((await spawned(world))[1]) as api:
        await webkit.send("/url", url=api.link)
        # The driver may answer before the page has read the token from its address.
        await webkit.find("return document.querySelector('section.chat')")
        for case in CASES:
            await webkit.visit(case.view)
            if case.typed:
                await webkit.type(*case.typed)
            await webkit.double_click(case.row, case.label)
            await check_done(api, [case])
        await check_done(api)

        await webkit.visit("chat")
        world.model.script(says("A **bold** start, and then more and more", gate=asyncio.Event()))
        await webkit.type("Message", "A story\n")
        await webkit.find("return document.querySelector('.writing strong')")
        await webkit.double_click("", "Stop")
        assert (await api.line_with("**bold** start"))["outcome"] == "stopped"
