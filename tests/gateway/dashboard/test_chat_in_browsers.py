"""The chat in real browsers, beside the real daemon."""

import asyncio
import base64
import io

import pytest
from PIL import Image

from tests.fakes.media import FakeMedia
from tests.fakes.model import calls, says
from tests.fakes.server import until
from tests.gateway.dashboard.browsers import (
    button,
    expect,
    hold_requests,
    in_browsers,
    loaded,
    photograph,
    release_requests,
    say,
    tabs_of,
    visit,
)
from tests.gateway.dashboard.client import spawned
from tests.gateway.terminal.test_real_model import use_the_embedded_model

_BRING = """([kind, name, type, encoded]) => {
    const data = new DataTransfer();
    const bytes = Uint8Array.from(atob(encoded), (each) => each.charCodeAt(0));
    data.items.add(new File([bytes], name, {type}));
    const event = new Event(kind, {bubbles: true, cancelable: true});
    document.querySelector("textarea").dispatchEvent(
        Object.assign(event, {clipboardData: data, dataTransfer: data}));
}"""
ANSWER = """I changed the port.

| Service | Port |
|---|---|
| `staging` | **5544** |

```diff
-port = 5432
+port = 5544
```

Check it with:

```sh
psql -h staging -p 5544 -c 'select 1'
```
"""


def picture():
    Image.new("RGB", (64, 48), "teal").save(out := io.BytesIO(), "PNG")
    return out.getvalue()


async def chat_of(world, open_tab):
    await world.daemon()
    await loaded(page := await open_tab((await spawned(world))[1]), "chat")
    return page


@in_browsers
async def test_markdown_streams_and_a_stop_keeps_it_and_a_draft_stays(idle_world, open_tab):
    page = await chat_of(idle_world, open_tab)
    idle_world.model.script(says("A **bold** start, and then " + "more " * 5, gate=asyncio.Event()))
    await say(page, "A story")
    await expect(page.locator(".writing strong")).to_have_text("bold")
    await say(page, "And a moral")
    await expect(page.locator(".line.user").last).to_contain_text("Waiting for its turn")
    await page.get_by_label("Message").fill("Half a thought")
    await visit(page, "jobs")
    await page.reload()
    await visit(page, "chat")
    await expect(page.get_by_label("Message")).to_have_value("Half a thought")
    await button(page, "Stop").dblclick()
    await expect(page.locator(".line.ending")).to_contain_text("A bold start")
    await expect(page.locator(".line.ending .badge")).to_have_text("stopped")
    await expect(page.locator(".line.assistant .bubble")).to_have_text("You said: And a moral")


@in_browsers
async def test_code_diffs_calls_commands_and_a_question_from_elsewhere(idle_world, open_tab):
    world, page = idle_world, await chat_of(idle_world, open_tab)
    (settings := world.home.workspace("owner") / "staging.toml").parent.mkdir(
        parents=True, exist_ok=True
    )
    settings.write_text("port = 5432\n")
    edit = calls("patch", path="staging.toml", old_string="port = 5432", new_string="port = 5544")
    world.model.script(calls("read_file", path="staging.toml"), edit, says(ANSWER))
    await say(page, "Staging's Postgres moved to port 5544. Update the settings.")
    await expect(page.locator(".bubble ins")).to_have_text("+port = 5544")
    await photograph(page, "answer")
    await page.locator("summary").filter(has_text="patch").click()
    await expect(page.locator(".fold del")).to_have_text("-port = 5432")
    await button(page, "Copy the code").last.click()
    await expect(page.locator(".banner")).to_contain_text("Copied.")
    await page.get_by_label("Message").press("Control+v")
    await expect(page.get_by_label("Message")).to_have_value(
        "psql -h staging -p 5544 -c 'select 1'"
    )

    await page.get_by_label("Message").fill("/whoa")
    await expect(page.get_by_role("option")).to_contain_text(["/whoami"])
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.locator(".bubble.notice")).to_contain_text("owner")

    for name in ("one", "two"):
        world.model.script(
            calls("terminal", command=f"echo {name} | xargs rm -r"), says(f"Did {name}")
        )
        world.owner.send(f"Remove {name}")
        await expect(page.locator(".pending pre")).to_contain_text(f"echo {name} | xargs rm -r")
        await expect(page.locator("nav a[href='#approvals'] .badge")).to_have_text("1")
        await button(page, "Approve once").dblclick()
        await until(lambda name=name: f"Did {name}" in world.owner.heard)


@in_browsers
async def test_files_pictures_and_a_voice_note(idle_world, open_tab):
    world = idle_world
    async with FakeMedia() as media:
        world.environ |= media.environ("transcription")
        page = await chat_of(world, open_tab)
        for kind, name, media_type, data in (
            ("paste", "shot.png", "image/png", picture()),
            ("drop", "notes.txt", "text/plain", b"Buy kohlrabi"),
        ):
            await page.evaluate(_BRING, [kind, name, media_type, base64.b64encode(data).decode()])
        (photo := world.root / "photo.png").write_bytes(picture())
        await page.locator("input[capture]").set_input_files(photo)
        (report := world.root / "report.html").write_text("<b>Mine</b>")
        world.model.script(calls("send_message", files=[str(photo), str(report)]), says("There."))
        await say(page, "Look at these")
        await expect(page.locator(".bubble.notice img")).to_have_js_property("naturalWidth", 64)
        await expect(page.locator(".bubble.user img")).to_have_count(2)
        assert "Buy kohlrabi" in str(world.model.requests[0])
        await button(page, "Download report.html").click()
        await until(
            lambda: "<b>Mine</b>" in [f.read_text() for f in world.root.glob("downloads/*")]
        )

        await button(page, "Record a voice note").click()
        await page.wait_for_timeout(1200)
        await button(page, "End the recording").click()
        await expect(page.locator(".chip")).to_contain_text("voice-note")
        await button(page, "Send").click()
        await expect(page.locator(".bubble.user").last).to_contain_text(media.transcript)


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.xdist_group("real_model")
async def test_it_chats_with_the_embedded_model(idle_world):
    use_the_embedded_model(idle_world)
    idle_world.environ["KERYX_MODEL"] = "local:"
    async with tabs_of("chromium") as open_tab:
        page = await chat_of(idle_world, open_tab)
        await say(page, "What is the capital of France? Answer with one word.")
        await expect(page.locator(".line.assistant")).to_contain_text("Paris", timeout=800_000)


@in_browsers
async def test_a_secret_stays_out_of_the_browsers_storage(idle_world, open_tab):
    page = await chat_of(idle_world, open_tab)
    stored = "JSON.stringify([{...sessionStorage}, {...localStorage}])"
    for word in ("secret", "secrt", "sercet", "secrets", "Sekret", "seecret"):
        await page.get_by_label("Message").fill(f"/{word} NOTES_API_KEY=kohlrabi-0123456789")
        assert "kohlrabi" not in await page.evaluate(stored)
        await page.get_by_label("Message").fill("")
    await say(page, "/secret NOTES_API_KEY")
    await expect(page.locator(".bubble.notice")).to_contain_text("next message")
    await hold_requests(page)
    await say(page, "kohlrabi-0123456789")
    await expect(page.locator(".line.user").last).to_contain_text("Sending")
    assert "kohlrabi" not in await page.evaluate(stored) + await page.inner_text(".log")
    await release_requests(page)
    await expect(page.locator(".bubble.notice").last).to_contain_text("is saved")
    await page.get_by_label("Message").fill("Half a thought")
    await page.reload()
    await expect(page.get_by_label("Message")).to_have_value("Half a thought")
    await visit(page, "week")
    await expect(page.locator("main")).to_contain_text("No note has changed.")
