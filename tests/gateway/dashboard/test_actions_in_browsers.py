"""Every action, pressed in a real browser, beside the real daemon."""

import asyncio
import contextlib
import signal
import sqlite3

import psutil
import pytest

from tests.fakes.model import says
from tests.fakes.server import until
from tests.gateway.dashboard.actions import CASES, check_done, furnish
from tests.gateway.dashboard.browsers import (
    button,
    expect,
    hold_requests,
    in_browsers,
    release_requests,
    say,
    visit,
)
from tests.gateway.dashboard.client import client_of, spawned
from tests.world import kill


@pytest.fixture
async def api(idle_world):
    await furnish(idle_world)
    await idle_world.stop()
    idle_world.running = await idle_world.daemon()
    async with client_of((await spawned(idle_world))[1]) as client:
        yield client


async def control_of(page, case):
    await visit(page, case.view)
    if case.typed:
        await page.get_by_role("textbox", name=case.typed[0], exact=True).fill(case.typed[1])
    within = page.locator("main")
    within = within.locator(".card").filter(has_text=case.row) if case.row else within
    return button(within, case.label).or_(within.get_by_role("checkbox", name=case.label)).first


async def press_all(page, api, cases=CASES, *, twice=False):
    for case in cases:
        control = await control_of(page, case)
        await control.click()
        if twice:  # Slowly enough for the page to have changed under the pointer.
            await page.wait_for_timeout(150)
            await page.mouse.down(click_count=2)
            await page.mouse.up(click_count=2)
        await check_done(api, [case])


async def press_all_slowly(page):
    """The requests are on their way until they are released."""
    await hold_requests(page)
    for count, case in enumerate(CASES, 1):
        await (await control_of(page, case)).click()

        async def is_sent(count=count):
            return await page.evaluate("window.statuses.length") == count

        await until(is_sent, 20)


async def hang_outside_the_database(world):
    """Stopped in a write it would block every action, and in a read a forget."""
    process = psutil.Process(world.running.pid)
    with contextlib.closing(sqlite3.connect(world.home.database, timeout=1)) as db:
        while True:
            process.suspend()
            await until(lambda: process.status() == psutil.STATUS_STOPPED)
            if not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                return
            process.resume()
            await asyncio.sleep(0.5)


async def state_is(page, state):
    await expect(page.locator("nav .name .badge")).to_have_text(state)


@in_browsers
async def test_a_double_click_acts_once(open_tab, api):
    await press_all(await open_tab(api.link), api, twice=True)
    await check_done(api)


@in_browsers
async def test_a_page_that_a_second_tab_has_overtaken_does_nothing(open_tab, api):
    await press_all_slowly(stale := await open_tab(api.link))
    await press_all(await open_tab(api.link), api)
    await stale.bring_to_front()
    statuses = zip(CASES, await release_requests(stale), strict=True)
    assert [(case.action, status) for case, status in statuses if status not in (400, 409)] == []
    await expect(stale.locator(".banner.bad")).to_be_visible()
    await check_done(api)


@in_browsers
async def test_all_works_with_the_daemon_down(idle_world, open_tab, api):
    await kill(idle_world.running, signal.SIGTERM)
    await state_is(page := await open_tab(api.link), "stopped")
    await press_all(page, api)
    await check_done(api)


@in_browsers
async def test_with_a_hung_daemon_what_needs_it_is_refused_and_the_rest_works(
    idle_world, open_tab, api
):
    await state_is(page := await open_tab(api.link), "running")
    await hang_outside_the_database(idle_world)
    await state_is(page, "not answering")
    await press_all(page, api, [case for case in CASES if not case.needs_gateway])
    for case in (needing := [case for case in CASES if case.needs_gateway]):
        await (await control_of(page, case)).click()
        await expect(page.locator(".banner.bad")).to_contain_text("nothing was done")
        await button(page, "Close").click()
    idle_world.running.send_signal(signal.SIGCONT)
    await state_is(page, "running")
    assert not any([case.is_done(await case.row_in(api)) for case in needing])
    await press_all(page, api, needing)


@in_browsers
async def test_a_restart_between_the_click_and_the_request_loses_nothing(idle_world, open_tab, api):
    await press_all_slowly(page := await open_tab(api.link))
    await kill(idle_world.running)
    await idle_world.daemon()
    await state_is(page, "running")
    statuses = zip(CASES, await release_requests(page), strict=True)
    assert [(case.action, status) for case, status in statuses if status != 200] == []
    await check_done(api)


@in_browsers
async def test_the_chats_own_buttons_under_each_of_those(idle_world, open_tab):
    world, daemon = idle_world, await idle_world.daemon()
    link = (await spawned(world))[1]
    page, second = await open_tab(link), await open_tab(link)
    await page.bring_to_front()
    said, answers = page.locator(".bubble.user"), page.locator(".bubble.assistant")

    await page.get_by_label("Message").fill("One")
    await button(page, "Send").dblclick()
    await expect(answers).to_have_text(["You said: One"])
    world.model.script(says("Another try"), says("Too many"))
    await button(page, "Retry").dblclick()
    await expect(answers).to_have_text(["Another try"])
    world.model.steps.clear()
    await say(page, "Two")
    await expect(answers).to_have_count(2)
    await button(page, "Undo").dblclick()
    await expect(said).to_have_text(["One"])

    await hold_requests(second)
    for label in ("Undo", "Retry", "New chat"):
        await button(second, label).click()
    await say(page, "Three")
    await expect(answers).to_have_count(2)
    assert await release_requests(second) == [409] * 3

    daemon.send_signal(signal.SIGSTOP)
    await state_is(page, "not answering")
    await say(page, "Four")
    await expect(page.locator(".state")).to_contain_text("Not sent yet")
    await page.reload()
    await button(page, "Undo").click()
    await expect(page.locator(".banner.bad")).to_contain_text("not answer")
    daemon.send_signal(signal.SIGCONT)
    await expect(answers.last).to_have_text("You said: Four")

    world.model.script(says("Cut off by a crash", gate=asyncio.Event()), says("Taken up again"))
    await say(page, "Five")
    await expect(page.locator(".bubble.writing")).to_be_visible()
    await kill(daemon)
    await expect(answers.last).to_have_text("Taken up again")
    await button(page, "New chat").dblclick()
    await expect(said).to_have_count(0)
    await world.daemon()
    await state_is(page, "running")
    await button(page, "History").click()
    await page.locator("button.past").filter(has_text="One").dblclick()
    await expect(said).to_have_text(["One", "Three", "Four", "Five"])
